package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/schedule"
)

const pluginTable = "runners.autoscaler.plugin_config"

func (l *loader) checkAutoscaler(a *Autoscaler, want completeness) {
	notNegative(l, &a.CapacityPerInstance, &a.MaxUseCount, &a.MaxInstances, &a.FailureThreshold, &a.ScaleThrottle.Burst)
	notNegative(l, &a.InstanceAcquireTimeout, &a.UpdateInterval, &a.UpdateIntervalWhenExpecting, &a.DeletionRetryInterval, &a.Connector.Timeout)
	for i := range a.Policies {
		p := &a.Policies[i]
		notNegative(l, &p.IdleCount, &p.ScaleFactorLimit)
		notNegative(l, &p.IdleTime)
		l.checkScaling(&p.ScaleFactor, p.Periods, &p.Timezone, schedule.Parse)
	}
	c := &a.Connector
	if c.Port < 0 || c.Port > math.MaxUint16 {
		l.fail(&c.Port, CodeInvalidValue, "must be from 1 to 65535")
	}
	switch {
	case a.Plugin != "" && a.Provider() == "":
		l.refuseEntry(&a.Plugin, `Berth runs no plugins, and has only "aws", "azure" and "googlecloud" built in, so it takes no jobs for this entry; `+
			`for any other cloud, write plugin = "command" and name a program in plugin_config.program, such as deploy/providers/hetzner`)
		return
	case !c.usesSSH():
		l.refuseEntry(&c.Protocol, "Berth reaches machines only by SSH, so it takes no jobs for this entry; keep gitlab-runner for it")
		return
	}
	p := &a.PluginConfig
	l.expandBraces(&p.Name, &p.Region, &p.Zone, &p.Project, &p.Profile, &p.ConfigFile, &p.CredentialsFile, &p.Program)
	l.expandBraces(&p.SubscriptionID, &p.ResourceGroupName, &p.Endpoint)
	if a.Provider() == ProviderAzure && p.Endpoint != "" && !strings.HasPrefix(p.Endpoint, "https://") && !bracedVariable.MatchString(p.Endpoint) {
		l.fail(&p.Endpoint, CodeInvalidValue, `must start with https://, as in "https://management.usgovcloudapi.net"`)
	}
	if want == partial {
		return
	}
	l.required(&a.Plugin)
	switch a.Provider() {
	case ProviderAWS:
		l.required(&p.Name)
	case ProviderAzure:
		l.required(&p.Name, &p.SubscriptionID, &p.ResourceGroupName)
	case ProviderGoogle:
		l.required(&p.Name, &p.Project)
		if p.Region == "" {
			l.required(&p.Zone)
		}
	case ProviderCommand:
		l.required(&p.Program)
	}
	deliversKey := a.Provider() != ProviderAzure && a.Provider() != ProviderCommand
	if (c.UseStaticCredentials || !deliversKey) && c.KeyPath == "" && c.Password == "" {
		l.fail(&c.KeyPath, CodeMissing, "is required, or else a password: no cloud gives the machines a key of the manager's own")
	}
}

func (c Connector) usesSSH() bool { return c.Protocol == "" || c.Protocol == "ssh" }

// refuseEntry reports why an entry takes no jobs. That stops `run` only if no other entry does.
func (l *loader) refuseEntry(field *string, problem string) {
	if l.options.Purpose == ForRun {
		l.warn(field, CodeUnsupportedExecutor, "%s", problem)
	} else {
		l.fail(field, CodeUnsupportedExecutor, "%s", problem)
	}
}

func (l *loader) checkMachine(m *Machine, want completeness) {
	notNegative(l, &m.MaxBuilds, &m.MaxGrowthRate, &m.MaxRemovalAttempts, &m.IdleCount, &m.IdleCountMin, &m.IdleTime)
	l.checkScaling(&m.IdleScaleFactor, nil, new(""), schedule.ParseMachine)
	for i := range m.Periods {
		p := &m.Periods[i]
		notNegative(l, &p.IdleCount, &p.IdleCountMin, &p.IdleTime)
		l.checkScaling(&p.IdleScaleFactor, p.Periods, &p.Timezone, schedule.ParseMachine)
	}
	if want == complete {
		l.required(&m.Driver, &m.Name)
	}
	if m.Name != "" && (!strings.Contains(m.Name, "%s") || strings.ContainsAny(m.Name, "/ ")) {
		l.fail(&m.Name, CodeInvalidValue, `must be a host name with a %%s for the part that differs, as in "ci-%%s"`)
	}
	for _, options := range [][]string{m.Options, m.OptionsWithName} {
		for i := range options {
			l.expandBraces(&options[i])
		}
	}
	for i, option := range m.OptionsWithName {
		if !strings.Contains(option, "%s") {
			l.fail(&m.OptionsWithName[i], CodeInvalidValue, "must have a %%s for the machine's name; without one it belongs in MachineOptions")
		}
	}
	m.Options = slices.DeleteFunc(m.Options, isEmpty)
}

func (l *loader) checkScaling(factor *float64, periods []string, zone *string, parse func([]string, string) (schedule.Periods, error)) {
	if *factor < 0 || *factor > 1000 || math.IsNaN(*factor) {
		l.fail(factor, CodeInvalidValue, "must be from 0 to 1000")
	}
	if _, err := parse(nil, *zone); err != nil {
		l.fail(zone, CodeInvalidValue, "%v", err)
	}
	for i := range periods {
		if _, err := parse(periods[i:i+1], ""); err != nil {
			l.fail(&periods[i], CodeInvalidValue, "%v", err)
		}
	}
}

// bracedVariable matches ${NAME}. A bare $ is left alone, since it is common in passwords and scripts.
var bracedVariable = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)

// expandBraces replaces ${NAME} in the fields with the manager's variables.
func (l *loader) expandBraces(fields ...*string) {
	for _, field := range fields {
		*field = bracedVariable.ReplaceAllStringFunc(*field, func(reference string) string {
			name := reference[2 : len(reference)-1]
			value, set := l.options.LookupEnv(name)
			if !set {
				l.reportMissingVariable(l.locations[field], "the environment variable %s is not set", name)
				return reference
			}
			return value
		})
	}
}

// defaultUsernames are by provider.
var defaultUsernames = map[string]string{ProviderAWS: "ec2-user", ProviderAzure: "azureuser", ProviderGoogle: "fleeting"}

func (r *Runner) fillPoolDefaults() {
	if !r.HasMachines() {
		return
	}
	a := &r.Autoscaler
	a.CapacityPerInstance = cmp.Or(a.CapacityPerInstance, 1)
	a.FailureThreshold = cmp.Or(a.FailureThreshold, 3)
	a.InstanceAcquireTimeout = cmp.Or(a.InstanceAcquireTimeout, Duration(15*time.Minute))
	a.UpdateInterval = cmp.Or(a.UpdateInterval, Duration(time.Minute))
	a.UpdateIntervalWhenExpecting = cmp.Or(a.UpdateIntervalWhenExpecting, Duration(2*time.Second))
	a.DeletionRetryInterval = cmp.Or(a.DeletionRetryInterval, Duration(time.Minute))
	a.ScaleThrottle.Limit = cmp.Or(a.ScaleThrottle.Limit, 100)
	a.ScaleThrottle.Burst = cmp.Or(a.ScaleThrottle.Burst, a.MaxInstances, a.ScaleThrottle.Limit)
	a.Connector.Port = cmp.Or(a.Connector.Port, 22)
	a.Connector.Timeout = cmp.Or(a.Connector.Timeout, Duration(10*time.Minute))
	a.Connector.Username = cmp.Or(a.Connector.Username, defaultUsernames[a.Provider()], "root")
	r.Machine.MaxRemovalAttempts = cmp.Or(r.Machine.MaxRemovalAttempts, 30)
}
