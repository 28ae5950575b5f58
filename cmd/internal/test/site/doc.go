// Package site tests gpusensor in a virtual machine with systemd, sshd and Debian's Grid Engine packages.
package site
