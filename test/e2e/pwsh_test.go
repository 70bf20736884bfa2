//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/emulator"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// powerShellImage has a pwsh that needs the installed PowerShell at /opt/powershell. To load that too would take longer than the tests.
const powerShellImage = "testbed.local/pwsh:1"

func powerShellPrefix(t *testing.T) string { return filepath.Dir(emulator.PowerShellDir(t)) }

// usePowerShellImage gives that image to both the build container and the helper.
var usePowerShellImage = fmt.Sprintf("image = %[1]q\nhelper_image = %[1]q\npull_policy = 'if-not-present'\n", powerShellImage)

func TestPowerShellOnKubernetes(t *testing.T) {
	t.Parallel()
	c, config := newCluster(t), jobs.PowerShellConfig()
	c.Table = usePowerShellImage + fmt.Sprintf("namespace = %q", c.namespace)
	config.Tail = fmt.Sprintf("[[runners.kubernetes.volumes.host_path]]\nname = 'pwsh'\nmount_path = '/opt/powershell'\nread_only = true\nhost_path = %q",
		powerShellPrefix(t))
	c.Start(config)
	jobs.RunPowerShell(t, c.Rig)
}

func TestPowerShellOnDocker(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	e.Table = usePowerShellImage + fmt.Sprintf("volumes = ['%s:/opt/powershell:ro']", powerShellPrefix(t))
	e.Start(jobs.PowerShellConfig())
	jobs.RunPowerShell(t, e.Rig)
	e.Enqueue(gitlabsim.Spec{
		Script: []string{`"user=$(id -u)"; 'more' >> README.md`},
		Edit:   withImage(func(image *gitlab.Image) { image.Name, image.ExecutorOpts.Docker.User = powerShellImage, "1000" }),
	}).Expect(rig.Want{Lines: []string{"user=1000"}})
}

func TestPowerShellOnAMachine(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	g, config := newGroup(t, "instance"), jobs.PowerShellConfig()
	command(t, "cp", "-a", powerShellPrefix(t), g.dir+"/powershell") // a machine has a home folder of its own
	writeFile(t, g.dir+"/boot", "mount -t tmpfs tmpfs /usr/local/bin; ln -s "+g.dir+"/powershell/powershell/pwsh /usr/local/bin/")
	config.Tail = g.config("capacity_per_instance = 6\nmax_instances = 1", staysWarm).Tail
	g.Start(config)
	jobs.RunPowerShell(t, g.Rig)
}

func TestAnImageWithoutPowerShellIsNamed(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(jobs.PowerShellConfig())
	hooked := e.Enqueue(gitlabsim.Spec{Script: []string{"1"}, Edit: func(payload *gitlab.Payload) {
		payload.Hooks = []gitlab.Step{{Name: "pre_get_sources_script", Script: []string{"1"}}}
	}})
	e.Script("1").Expect(systemFailure(`shell = "pwsh", and there is no pwsh on the PATH`))
	hooked.Expect(refused("set helper_image to an image that has pwsh and git"))
}
