package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
	"github.com/berth-ci/berth/internal/kubeconfig"
	"github.com/berth-ci/berth/internal/localjob"
)

// clusterJournalTimeout is how long a start retries the API server. A manager whose jobs run elsewhere may have no route to it at all.
const clusterJournalTimeout = 20 * time.Second

// journalOpener opens the journal for the cells whose executor has none.
type journalOpener struct{ clusters *kubernetes.Clusters }

// open returns a journal in the state directory. A manager in a pod has it in a Secret instead, unless STATE_DIRECTORY names a volume.
func (o journalOpener) open(ctx context.Context, owner job.Owner, log *slog.Logger) (journal.Journal, error) {
	inPod := config.RunsInPod()
	inContainer := inPod || os.Getenv("container") != "" // Berth's image sets it, as Podman does
	ephemeral := inContainer && os.Getenv("STATE_DIRECTORY") == ""

	var clusterErr error
	if inPod && ephemeral {
		opened, err := o.openInOwnNamespace(ctx, owner, log)
		if err == nil {
			return opened, nil
		}
		clusterErr = err
	}
	stateDir, err := localjob.DefaultStateDir()
	if err != nil {
		return nil, errors.Join(clusterErr, err)
	}
	files, err := journal.OpenFiles(journal.FilesOptions{StateDir: stateDir, Owner: owner, Ephemeral: ephemeral, Log: log})
	if err != nil {
		return nil, errors.Join(clusterErr, err)
	}
	if clusterErr != nil {
		log.Warn("The journal is in the pod's own files, so a job that has not started is lost with the pod", "error", clusterErr)
	}
	return files, nil
}

func (o journalOpener) openInOwnNamespace(ctx context.Context, owner job.Owner, log *slog.Logger) (journal.Journal, error) {
	namespace, err := kubeconfig.New("", "").Namespace()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, clusterJournalTimeout)
	defer cancel()
	return o.clusters.OpenJournal(ctx, &config.Kubernetes{Namespace: namespace}, owner, log)
}
