package kube

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// NewClient makes a client whose every error begins with the action and the object, as in "deleting Job llm/a-1".
// The API server's own error often names neither.
func NewClient(config *rest.Config, options client.Options) (client.Client, error) {
	inner, err := client.New(config, options)
	if err != nil {
		return nil, fmt.Errorf("making a client for the API server: %w", err)
	}
	return describingClient{inner}, nil
}

// LiveReader reads from the API server, and not from the manager's cache. Its errors are as those of NewClient.
func LiveReader(manager interface{ GetAPIReader() client.Reader }) client.Reader {
	return describingReader{manager.GetAPIReader()}
}

func failed(action string, object runtime.Object, key client.ObjectKey, err error) error {
	if err == nil {
		return nil
	}
	kind := object.GetObjectKind().GroupVersionKind().Kind
	if kind == "" {
		kind = reflect.TypeOf(object).Elem().Name()
	}
	return fmt.Errorf("%s: %w", strings.TrimSpace(action+" "+kind+" "+path.Join(key.Namespace, key.Name)), err)
}

type describingReader struct{ client.Reader }

func (r describingReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return failed("reading", into, key, r.Reader.Get(ctx, key, into, options...))
}

func (r describingReader) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	namespace := new(client.ListOptions).ApplyOptions(options).Namespace
	return failed("reading", into, client.ObjectKey{Namespace: namespace}, r.Reader.List(ctx, into, options...))
}

type describingClient struct{ client.Client }

func (c describingClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return describingReader{c.Client}.Get(ctx, key, into, options...)
}

func (c describingClient) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	return describingReader{c.Client}.List(ctx, into, options...)
}

func (c describingClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	return failed("creating", object, client.ObjectKeyFromObject(object), c.Client.Create(ctx, object, options...))
}

func (c describingClient) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	return failed("updating", object, client.ObjectKeyFromObject(object), c.Client.Update(ctx, object, options...))
}

func (c describingClient) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	return failed("patching", object, client.ObjectKeyFromObject(object), c.Client.Patch(ctx, object, patch, options...))
}

func (c describingClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	return failed("deleting", object, client.ObjectKeyFromObject(object), c.Client.Delete(ctx, object, options...))
}
