apiVersion: v2
name: gitlab-runner
description: Stands in for gitlab-runner's chart. Its objects have that chart's names, and its pod only sleeps.
version: 0.0.0
