package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/workspace"
)

// gcloud stands in for the one command that the manual needs, and keeps the sandbox's made-up bucket names away from Google.
func gcloud(w workspace.Workspace, args []string) error {
	paths := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "-r" || arg == "--recursive" })
	isFlag := func(arg string) bool { return strings.HasPrefix(arg, "-") }
	if len(paths) < 4 || paths[0] != "storage" || paths[1] != "cp" || slices.ContainsFunc(paths, isFlag) {
		return errors.New("this is the sandbox's stand-in for gcloud, which knows only `gcloud storage cp [-r] SOURCE... DESTINATION`; open a new shell for the real one")
	}
	copyFiles := exec.Command("cp")
	if len(paths) < len(args) {
		copyFiles.Args = append(copyFiles.Args, "-R")
	}
	buckets, err := w.Cloud().List(cloud.Bucket)
	if err != nil {
		return err
	}
	for i, path := range paths[2:] {
		if object, inBucket := strings.CutPrefix(path, "gs://"); inBucket {
			bucket, name, _ := strings.Cut(object, "/")
			if !slices.ContainsFunc(buckets, func(r cloud.Resource) bool { return r.Props.Text("name") == bucket }) {
				return fmt.Errorf("gcloud stand-in: gs://%s not found: 404; `pulumi stack output model_buckets` lists the stack's buckets", bucket)
			}
			path = w.BucketDir(bucket) + "/" + name
			// A bucket has no folders that must exist first.
			if isDestination := i == len(paths)-3; isDestination {
				err = os.MkdirAll(filepath.Dir(path), 0o777)
			}
		}
		copyFiles.Args = append(copyFiles.Args, path)
	}
	_, copyErr := process.Output(copyFiles)
	return errors.Join(err, copyErr)
}
