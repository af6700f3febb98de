# A tag such as v1.2.3 publishes that version. The variable SOWER_IMAGE names the image's repository, and the secrets
# REGISTRY_USER and REGISTRY_PASSWORD log in to it.
name: release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
env:
  SOWER_IMAGE: ${{ vars.SOWER_IMAGE }}

jobs:
  build:
    strategy:
      matrix:
        # The older system, so that the program runs where glibc is older.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
    - uses: actions/checkout@v4
    - uses: azure/setup-helm@v4
      with: {version: v4.2.0}
    - uses: imranismail/setup-kustomize@v2
      with: {kustomize-version: 5.8.1}
    - uses: sigstore/cosign-installer@v4.0.0
      with: {cosign-release: v3.0.4}
    - uses: anchore/sbom-action/download-syft@v0
    - run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95
    - run: mkdir dist && cd dist && ../deploy/release-build
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.runner }}
        path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
    - uses: azure/setup-helm@v4
      with: {version: v4.2.0}
    - uses: imjasonh/setup-crane@v0.4
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - name: Log in
      env:
        REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        crane auth login "${SOWER_IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
        helm registry login "${SOWER_IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
    - name: Publish
      working-directory: dist
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        ../deploy/release-publish "${GITHUB_REF_NAME#v}"
        gh release create "$GITHUB_REF_NAME" --verify-tag --notes "CHANGELOG.md says what has changed, and how to upgrade." ./*
