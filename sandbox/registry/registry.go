// Package registry stands in for every container registry. Images are kept in a folder.
package registry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	ggcr "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"gke-gpu-platform/sandbox/cloud"
)

// Registry keeps its images beside the cloud's resources.
type Registry struct{ Cloud cloud.Cloud }

// Handler serves the registry API for any host name.
func (r Registry) Handler() (http.Handler, error) {
	if err := errors.Join(os.MkdirAll(r.path("manifests"), 0o700), os.MkdirAll(r.path("blobs"), 0o700)); err != nil {
		return nil, err
	}
	// The library would keep manifests only in memory, so it serves just the blobs, and serveManifest does the rest.
	blobs := ggcr.New(ggcr.WithBlobHandler(ggcr.NewDiskBlobHandler(r.path("blobs"))), ggcr.Logger(log.New(io.Discard, "", 0)))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !r.authorize(w, request) {
			return
		}
		repository, tag, isManifest := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2/"), "/manifests/")
		if !isManifest {
			blobs.ServeHTTP(w, request)
			return
		}
		if err := r.serveManifest(w, request, request.Host+"/"+repository+":"+tag); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}), nil
}

// authorize refuses a request to an Artifact Registry host that has no valid token, or names no existing repository.
func (r Registry) authorize(w http.ResponseWriter, request *http.Request) bool {
	region, isGoogle := strings.CutSuffix(request.Host, "-docker.pkg.dev")
	if !isGoogle {
		return true
	}
	if user, token, _ := request.BasicAuth(); user != "oauth2accesstoken" || token != cloud.AccessToken {
		w.Header().Set("WWW-Authenticate", `Basic realm="registry stand-in"`)
		http.Error(w, "registry stand-in: no valid access token", http.StatusUnauthorized)
		return false
	}
	if parts := strings.Split(request.URL.Path, "/"); len(parts) > 4 {
		id := fmt.Sprintf("projects/%s/locations/%s/repositories/%s", parts[2], region, parts[3])
		if repository, _ := r.Cloud.Get(cloud.Repository, id); repository == nil {
			http.Error(w, "registry stand-in: there is no "+id, http.StatusNotFound)
			return false
		}
	}
	return true
}

func (r Registry) serveManifest(w http.ResponseWriter, request *http.Request, reference string) error {
	if request.Method == http.MethodPut {
		manifest, err := io.ReadAll(request.Body)
		if err != nil {
			return err
		}
		if err := os.WriteFile(r.manifestFile(reference), manifest, 0o600); err != nil {
			return err
		}
		w.WriteHeader(http.StatusCreated)
		return nil
	}
	manifest, err := os.ReadFile(r.manifestFile(reference))
	if errors.Is(err, fs.ErrNotExist) {
		http.NotFound(w, request)
		return nil
	}
	var parsed v1.Manifest
	if err := cmp.Or(err, json.Unmarshal(manifest, &parsed)); err != nil {
		return err
	}
	w.Header().Set("Content-Type", string(parsed.MediaType))
	w.Header().Set("Content-Length", fmt.Sprint(len(manifest)))
	w.Header().Set("Docker-Content-Digest", fmt.Sprintf("sha256:%x", sha256.Sum256(manifest)))
	_, err = w.Write(manifest)
	return err
}

// Images returns the references of the images that were pushed.
func (r Registry) Images() []string {
	entries, _ := os.ReadDir(r.path("manifests"))
	var references []string
	for _, entry := range entries {
		reference, _ := url.PathUnescape(entry.Name())
		references = append(references, reference)
	}
	return references
}

// RemoveImages deletes the images whose references start with prefix.
func (r Registry) RemoveImages(prefix string) (err error) {
	for _, reference := range r.Images() {
		if strings.HasPrefix(reference, prefix) {
			err = errors.Join(err, os.Remove(r.manifestFile(reference)))
		}
	}
	return err
}

// Files returns an image's files by their paths, without the leading slash. For an image that was
// never pushed, the error is fs.ErrNotExist.
func (r Registry) Files(reference string) (map[string][]byte, error) {
	manifest, err := os.ReadFile(r.manifestFile(reference))
	var parsed v1.Manifest
	if err := cmp.Or(err, json.Unmarshal(manifest, &parsed)); err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, layer := range parsed.Layers {
		if err := unpack(r.path("blobs", layer.Digest.Algorithm, layer.Digest.Hex), files); err != nil {
			return nil, fmt.Errorf("read a layer of %s: %w", reference, err)
		}
	}
	return files, nil
}

func unpack(blob string, files map[string][]byte) error {
	compressed, err := os.ReadFile(blob)
	if err != nil {
		return err
	}
	layer, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	for archive := tar.NewReader(layer); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if files[path.Clean("/" + header.Name)[1:]], err = io.ReadAll(archive); err != nil {
			return err
		}
	}
}

func (r Registry) manifestFile(reference string) string {
	return r.path("manifests", url.PathEscape(reference))
}

func (r Registry) path(names ...string) string {
	return filepath.Join(r.Cloud.Dir, "registry", filepath.Join(names...))
}
