package entrypoints

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// RequiredPrograms are those that the cases run on the host.
var RequiredPrograms = strings.Fields("/usr/lib/postgresql/15/bin/initdb Xvfb bundle dbus-run-session flask gosu gpg gunicorn inotifywait javac lighttpd " +
	"make nginx node npm php-fpm8.2 puma redis-server runsvdir screen script setpriv ssh-agent sudo supervisord tini tmux uvicorn uwsgi xauth yarnpkg")

func runCommand(directory string, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = directory
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", args, err, output[max(len(output)-4000, 0):])
	}
	return nil
}

// BuildFixtures compiles the fixtures into binDirectory.
func BuildFixtures(binDirectory string) error {
	directory := filepath.Join(binDirectory, "build")
	if err := os.CopyFS(directory, os.DirFS(getTestdataPath("entrypoint-fixtures/build"))); err != nil {
		return err
	}
	return runCommand(directory, "sh", "build")
}

// GetSystemImage returns the tag of the system image. It builds the image, which takes some
// minutes, unless Docker has one for this Dockerfile.
var GetSystemImage = sync.OnceValues(func() (tag string, err error) {
	directory := getTestdataPath("entrypoint-fixtures")
	dockerfile, err := os.ReadFile(filepath.Join(directory, "Dockerfile"))
	if err != nil {
		return "", err
	}
	tag = fmt.Sprintf("curfew-test-system:%.6x", sha256.Sum256(dockerfile))
	if runCommand(directory, "docker", "image", "inspect", tag) == nil {
		return tag, nil
	}
	return tag, runCommand(directory, "sh", "./build-image", tag)
})
