package controlplane

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Watched is a cache of one resource, in all namespaces.
type Watched[T runtime.Object] struct{ informer cache.SharedInformer }

// inProtobuf asks for what a real kubelet and autoscaler ask for. Decoding JSON costs several times the CPU.
type inProtobuf struct{ client rest.Interface }

func (p inProtobuf) Get() *rest.Request { return p.client.Get().UseProtobufAsDefault() }

// Watch returns once the cache is filled, and keeps it current until ctx ends.
func Watch[T runtime.Object](ctx context.Context, client rest.Interface, resource string, kind T) Watched[T] {
	source := cache.NewListWatchFromClient(inProtobuf{client}, resource, metav1.NamespaceAll, fields.Everything())
	informer := cache.NewSharedInformer(source, kind, 0)
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return Watched[T]{informer}
}

// List returns every object.
func (w Watched[T]) List() (objects []T) {
	for _, object := range w.informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	return objects
}

// Get returns the object with this name, if there is one.
func (w Watched[T]) Get(namespace, name string) (object T, found bool) {
	stored, _, _ := w.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	object, found = stored.(T)
	return object, found
}

// Follow calls changed for each object that there is, and again whenever one is created or edited.
// It calls gone for each that is deleted.
func (w Watched[T]) Follow(changed, gone func(T)) error {
	_, err := w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { changed(object.(T)) },
		UpdateFunc: func(before, after any) {
			// After a gap in the watch, an object that was deleted and made again arrives as an edit.
			if before.(metav1.Object).GetUID() != after.(metav1.Object).GetUID() {
				gone(before.(T))
			}
			changed(after.(T))
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			gone(object.(T))
		},
	})
	return err
}
