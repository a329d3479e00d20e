// Package image builds the operator's image and pushes it, without a Docker daemon.
package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// sourceDir is this project's checkout, relative to the project's folder, where Pulumi runs the program.
// A program in another module points to this checkout with a replace line in go.mod, which Go records in the binary.
func sourceDir() string {
	if build, known := debug.ReadBuildInfo(); known {
		for _, module := range build.Deps {
			if module.Path == "gke-gpu-platform" && module.Replace != nil {
				return module.Replace.Path
			}
		}
	}
	return "."
}

// Publish returns the operator's image. Outside a preview, the image is in its registry by the time the name resolves.
// ownRepository is the repository that the stack made. It is used when the config names no other.
func Publish(ctx *pulumi.Context, plan *settings.Plan, ownRepository pulumi.StringInput) pulumi.StringInput {
	tuning := plan.Tuning
	if tuning.OperatorImage != "" {
		return layer.SecretIf(tuning.HoldsSecret, pulumi.String(tuning.OperatorImage))
	}
	repository := ownRepository
	if tuning.ImageRepository != "" {
		repository = layer.SecretIf(tuning.HoldsSecret, pulumi.String(tuning.ImageRepository))
	}
	return repository.ToStringOutput().ApplyT(func(repository string) (string, error) {
		hash, err := sourceHash(sourceDir())
		if err != nil {
			return "", fmt.Errorf("reading the operator's source: %w", err)
		}
		image := repository + ":" + hash
		if ctx.DryRun() {
			return image, nil
		}
		if err := ensurePushed(ctx, plan, image); err != nil {
			return "", errors.New(withoutSecret(tuning, err.Error()))
		}
		return image, nil
	}).(pulumi.StringOutput)
}

func ensurePushed(ctx *pulumi.Context, plan *settings.Plan, image string) error {
	tag, err := name.NewTag(image)
	if err != nil {
		return err
	}
	login, err := loginFor(ctx, plan, tag.Registry)
	if err != nil {
		return fmt.Errorf("signing in to %s: %w", tag.Registry, err)
	}
	announce := func() error {
		return ctx.Log.Info("Building "+withoutSecret(plan.Tuning, image)+"; the first build takes a few minutes", nil)
	}
	if err := pushIfAbsent(ctx.Context(), sourceDir(), tag, login, announce); err != nil {
		return fmt.Errorf("publishing %s: %w\nTo use an image built elsewhere, set tuning.operatorImage", image, err)
	}
	return nil
}

// withoutSecret hides a secret repository in a message. A registry's errors give the host and the path separately, and may URL-encode the path.
func withoutSecret(tuning *settings.Tuning, message string) string {
	host, path, isSet := strings.Cut(tuning.ImageRepository, "/")
	if !tuning.HoldsSecret || !isSet {
		return message
	}
	const hidden = "[secret]"
	// The path is matched with its leading slash, so that a path such as "operator" does not hide that word elsewhere in the message.
	return strings.NewReplacer(host, hidden, "/"+path, "/"+hidden, "%3A"+url.QueryEscape(path), "%3A"+hidden).Replace(message)
}

func pushIfAbsent(ctx context.Context, dir string, tag name.Tag, login authn.Authenticator, beforeBuild func() error) error {
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuth(login)}
	_, err := remote.Head(tag, options...)
	var refusal *transport.Error
	if absent := errors.As(err, &refusal) && refusal.StatusCode == http.StatusNotFound; !absent {
		return err
	}
	if err := beforeBuild(); err != nil {
		return err
	}
	image, err := build(ctx, dir)
	if err != nil {
		return err
	}
	return remote.Write(tag, image, options...)
}
