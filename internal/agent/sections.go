package agent

import "fmt"

// section is a stage as the log shows it. The name is gitlab-runner's.
type section struct{ name, title string }

var (
	prepareSection     = section{"prepare_script", "Preparing environment"}
	sourcesSection     = section{"get_sources", "Getting source from Git repository"}
	restoreSection     = section{"restore_cache", "Restoring cache"}
	downloadSection    = section{"download_artifacts", "Downloading artifacts"}
	afterScriptSection = section{"after_script", "Running after_script"}
	cleanupSection     = section{"cleanup_file_variables", "Cleaning up the project folder"}
)

func stepSection(step string) section {
	name := "step_" + step
	return section{name, fmt.Sprintf("Executing %q stage of the job script", name)}
}

func saveSection(succeeded bool) section {
	if succeeded {
		return section{"archive_cache", "Saving cache for successful job"}
	}
	return section{"archive_cache_on_failure", "Saving cache for failed job"}
}

func uploadSection(succeeded bool) section {
	if succeeded {
		return section{"upload_artifacts_on_success", "Uploading artifacts for successful job"}
	}
	return section{"upload_artifacts_on_failure", "Uploading artifacts for failed job"}
}
