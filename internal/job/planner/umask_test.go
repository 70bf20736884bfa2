package planner

import "testing"

func TestEachExecutorHasItsOwnUmaskFlag(t *testing.T) {
	const docker, kubernetes = "FF_DISABLE_UMASK_FOR_DOCKER_EXECUTOR", "FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR"
	for executor, own := range map[string]string{"shell": "", "docker": docker, "docker-autoscaler": docker, "kubernetes": kubernetes} {
		for _, flag := range []string{docker, kubernetes} {
			in := ordinaryInput(withVariables(flag + "=true"))
			in.Runner.Executor = executor
			if executor != "shell" {
				inAlpine(&in)
			}
			plan, err := Build(in)
			if err != nil {
				t.Fatal(err)
			}
			if want := flag == own; plan.OnlyOwnerWrites != want {
				t.Errorf("on %s with %s, OnlyOwnerWrites is not %t", executor, flag, want)
			}
		}
	}
}
