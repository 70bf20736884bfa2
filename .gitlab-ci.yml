# Builds and publishes a release for a tag such as v0.1.0. See docs/releasing.md.
release:
  rules:
    - if: $CI_COMMIT_TAG =~ /^v\d/
  # The files depend on Go's exact version.
  image: golang:1.26.8
  timeout: 2h
  script:
    - version=$(make -s version)
    - |
      if [ "$CI_COMMIT_TAG" != "v$version" ]; then
        echo "The tag is $CI_COMMIT_TAG, but internal/version/version.go has $version" >&2
        exit 1
      fi
    - make release IMAGE="$CI_REGISTRY_IMAGE"
    - |
      export DOCKER_CONFIG="$PWD/bin/docker"
      mkdir -p "$DOCKER_CONFIG"
      login=$(printf %s "$CI_REGISTRY_USER:$CI_REGISTRY_PASSWORD" | base64 -w0)
      printf '{"auths": {"%s": {"auth": "%s"}}}' "$CI_REGISTRY" "$login" >"$DOCKER_CONFIG/config.json"
    - make publish IMAGE="$CI_REGISTRY_IMAGE"
    # The release is created last and with all its links, so a job that fails can be retried.
    - |
      api() { printf 'JOB-TOKEN: %s' "$CI_JOB_TOKEN" | curl --silent --show-error --fail-with-body --header @- "$@"; }
      project=$CI_API_V4_URL/projects/$CI_PROJECT_ID
      links=
      for file in dist/*; do
        name=${file#dist/}
        url=$project/packages/generic/berth/$version/$name
        api --upload-file "$file" "$url"
        links="$links${links:+,}{\"name\": \"$name\", \"url\": \"$url\", \"direct_asset_path\": \"/$name\"}"
      done
      api --json "{\"tag_name\": \"$CI_COMMIT_TAG\", \"assets\": {\"links\": [$links]}}" "$project/releases"
