# scripts/dist.sh runs nfpm on this, in a directory that holds one architecture's files under tree/.
name: gpusensor
arch: ${GOARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The gpusensor maintainers
license: Apache-2.0
description: |
  GPU load sensor for Grid Engine and HTCondor
  Reports the health, model and load of NVIDIA cards to the scheduler, and gives each job its own.
contents:
  - {src: tree/bin/gpusensor, dst: /usr/bin/gpusensor, file_info: {mode: 0755}}
  - {src: tree/share/gpusensor, dst: /usr/share/gpusensor, type: tree}
  - {src: tree/share/gpusensor/gpusensor.sh, dst: /etc/profile.d/gpusensor.sh, type: config|noreplace}
  - {src: tree/share/gpusensor/gpusensor.csh, dst: /etc/profile.d/gpusensor.csh, type: config|noreplace, packager: rpm}
  - {src: tree/share/gpusensor/gpusensor.csh, dst: /etc/csh/login.d/gpusensor.csh, type: config|noreplace, packager: deb}
  - {src: tree/share/doc/gpusensor, dst: /usr/share/doc/gpusensor, type: tree}
  - {src: tree/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: tree/share/bash-completion/completions/gpusensor, dst: /usr/share/bash-completion/completions/}
  - {src: tree/share/fish/vendor_completions.d/gpusensor.fish, dst: /usr/share/fish/vendor_completions.d/}
  - {src: tree/share/zsh/site-functions/_gpusensor, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: tree/share/zsh/site-functions/_gpusensor, dst: /usr/share/zsh/vendor-completions/, packager: deb}
overrides:
  deb:
    depends: [libc6 (>= 2.17)]
  rpm:
    depends: [glibc >= 2.17]
