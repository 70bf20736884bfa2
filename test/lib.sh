# shellcheck shell=bash
# Shared by the scripts in this folder, which all run from the project's root.

# skip WHAT WHY: report a check that cannot run on this machine. In CI that is a failure.
skip() {
  if [[ ${CI:-} == true ]]; then
    echo "FAIL: cannot run $1, and CI=true allows no skip: $2" >&2
    exit 1
  fi
  echo "SKIPPED $1: $2" >&2
}

have() { command -v "$1" >/dev/null; }
