package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"

	"gke-gpu-platform/sandbox/workspace"
)

// printCredential stands in for gke-gcloud-auth-plugin: whoever asks is the cluster's administrator, unless they bring a token.
func printCredential(w workspace.Workspace) error {
	var credential authentication.ExecCredential
	if err := json.Unmarshal([]byte(os.Getenv("KUBERNETES_EXEC_INFO")), &credential); err != nil || credential.Spec.Cluster == nil {
		return errors.New("this is the sandbox's stand-in for gke-gcloud-auth-plugin; it needs a kubeconfig with provideClusterInfo")
	}
	server := credential.Spec.Cluster.Server
	endpoint, isHTTPS := strings.CutPrefix(server, "https://")
	_, plane, err := w.FindCluster("endpoint", endpoint)
	if err != nil {
		return err
	}
	if plane == nil || !isHTTPS {
		return fmt.Errorf("auth plugin stand-in: %s is not a cluster of the sandbox in %s", server, w.Project)
	}
	credential.Status = &authentication.ExecCredentialStatus{
		ClientCertificateData: string(plane.Config.CertData), ClientKeyData: string(plane.Config.KeyData),
	}
	if token := os.Getenv(workspace.TokenVariable); token != "" {
		credential.Status = &authentication.ExecCredentialStatus{Token: token}
	}
	return json.NewEncoder(os.Stdout).Encode(credential)
}
