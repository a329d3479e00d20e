package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/workspace"
)

// printCredential stands in for gke-gcloud-auth-plugin: whoever asks is the cluster's administrator.
func printCredential(w workspace.Workspace) error {
	var credential authentication.ExecCredential
	if err := json.Unmarshal([]byte(os.Getenv("KUBERNETES_EXEC_INFO")), &credential); err != nil || credential.Spec.Cluster == nil {
		return errors.New("this is the sandbox's stand-in for gke-gcloud-auth-plugin; it needs a kubeconfig with provideClusterInfo")
	}
	clusters, err := w.Cloud().List(cloud.Cluster)
	if err != nil {
		return err
	}
	for _, cluster := range clusters {
		if "https://"+cluster.Props.Text("endpoint") != credential.Spec.Cluster.Server {
			continue
		}
		plane := controlplane.At(w.ClusterDir(cluster.ID))
		if err := plane.Connect(); err != nil {
			return err
		}
		credential.Status = &authentication.ExecCredentialStatus{
			ClientCertificateData: string(plane.Config.CertData), ClientKeyData: string(plane.Config.KeyData),
		}
		return json.NewEncoder(os.Stdout).Encode(credential)
	}
	return fmt.Errorf("auth plugin stand-in: %s is not a cluster of the sandbox in %s", credential.Spec.Cluster.Server, w.Project)
}
