package config

import (
	"time"

	"github.com/berth-ci/berth/internal/schedule"
)

// Machine is [runners.machine], for the docker+machine executor. The runner's `limit` caps its machines.
type Machine struct {
	// Driver is docker-machine's, such as "google". Required.
	Driver string `toml:"MachineDriver"`
	// Name has a `%s`, which becomes a unique part. Required.
	Name string `toml:"MachineName"`
	// Options are the driver's, as in "google-zone=us-east1-d". In them, ${NAME} is a variable of the manager's environment. Default: none.
	Options []string `toml:"MachineOptions"`
	// OptionsWithName are options in which `%s` becomes the machine's name. Default: none.
	OptionsWithName []string `toml:"MachineOptionsWithName"`
	// MaxBuilds is how many jobs a machine runs before it is replaced. Default: no limit.
	MaxBuilds int `toml:"MaxBuilds"`
	// MaxGrowthRate caps the machines that are being made at once. Default: no cap.
	MaxGrowthRate int `toml:"MaxGrowthRate"`
	// MaxRemovalAttempts is how often a removal may fail before the machine is dropped from the store. Default 30.
	MaxRemovalAttempts int `toml:"MaxRemovalAttempts"`
	// IdleCount is how many machines are kept free. Above 0, a job is asked for only while one is ready. Default 0.
	IdleCount int `toml:"IdleCount"`
	// IdleScaleFactor keeps this many free for each busy one, from IdleCountMin up to IdleCount. Default 0.
	IdleScaleFactor float64 `toml:"IdleScaleFactor"`
	// IdleCountMin is the least that IdleScaleFactor comes to. Default 1.
	IdleCountMin int `toml:"IdleCountMin"`
	// IdleTime is the seconds that a machine that is not needed stays after its last job. Default 0.
	IdleTime int `toml:"IdleTime"`
	// Periods replace all four Idle keys. The last that covers the present applies. Default: none.
	Periods []MachinePeriod `toml:"autoscaling"`
}

// MachinePeriod is [[runners.machine.autoscaling]].
type MachinePeriod struct {
	// Periods have seven fields, as in "* * 9-17 * * mon-fri *": second, minute, hour, day, month, weekday, year. Default: always.
	Periods []string `toml:"Periods"`
	// Timezone is the periods' zone, such as "Europe/Berlin". Default: the manager's.
	Timezone string `toml:"Timezone"`
	// IdleCount is how many machines are kept free. Default 0.
	IdleCount int `toml:"IdleCount"`
	// IdleScaleFactor keeps this many free for each busy one, from IdleCountMin up to IdleCount. Default 0.
	IdleScaleFactor float64 `toml:"IdleScaleFactor"`
	// IdleCountMin is the least that IdleScaleFactor comes to. Default 1.
	IdleCountMin int `toml:"IdleCountMin"`
	// IdleTime is the seconds that a machine that is not needed stays after its last job. Default 0.
	IdleTime int `toml:"IdleTime"`
}

func (m Machine) policies() (policies []schedule.Policy) {
	always := MachinePeriod{
		IdleCount:       m.IdleCount,
		IdleScaleFactor: m.IdleScaleFactor,
		IdleCountMin:    m.IdleCountMin,
		IdleTime:        m.IdleTime,
	}
	for _, p := range append([]MachinePeriod{always}, m.Periods...) {
		policy := schedule.Policy{
			Periods:       p.Periods,
			Timezone:      p.Timezone,
			DockerMachine: true,
			IdleCount:     p.IdleCount,
			IdleTime:      time.Duration(min(p.IdleTime, 1<<31-1)) * time.Second,
			Preemptive:    p.IdleCount > 0,
		}
		if p.IdleScaleFactor > 0 && p.IdleCount > 0 {
			policy.IdleCount = min(p.IdleCount, max(p.IdleCountMin, 1))
			policy.ScaleFactor = p.IdleScaleFactor
			policy.ScaleFactorLimit = p.IdleCount
		}
		policies = append(policies, policy)
	}
	return policies
}
