package planner

// onlyOwnerWrites reports whether the job has the FF_DISABLE_UMASK flag of its executor. On a host, the user's own umask applies.
func (in *Input) onlyOwnerWrites(vars *scope) bool {
	switch {
	case in.onHost():
		return false
	case in.Runner.InCluster():
		return in.featureFlag(vars, "FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR", false)
	}
	return in.featureFlag(vars, "FF_DISABLE_UMASK_FOR_DOCKER_EXECUTOR", false)
}
