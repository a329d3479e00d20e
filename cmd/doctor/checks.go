package main

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"slices"

	"gke-gpu-platform/kubeconfig"
	"gke-gpu-platform/settings"
)

// doctor prints one line for each check, and under a failed one the command or page that mends it.
type doctor struct {
	*settings.Google
	out                    io.Writer
	account, projectNumber string
	failed, unsure         int
	isPublic               bool // the gateway is
}

func (d *doctor) pass(format string, args ...any) { d.print("ok    " + fmt.Sprintf(format, args...)) }

func (d *doctor) fail(problem, remedy string) {
	d.failed++
	d.print("FAIL  " + problem + "\n      → " + remedy)
}

// doubt is for what gcloud could not settle, and may well be in order.
func (d *doctor) doubt(problem, remedy string) {
	d.unsure++
	d.print("?     " + problem + "\n      → " + remedy)
}

func (d *doctor) print(line string) { _, _ = fmt.Fprintln(d.out, line) }

func examine(out io.Writer, plan *settings.Plan) error {
	if plan.Target().Kind != settings.GKE {
		return errors.New("this stack uses an existing cluster, so there is no Google Cloud project to check")
	}
	d := &doctor{Google: plan.Google, out: out, isPublic: plan.Gateway.IsPublic()}
	signedIn := d.checkSignIn()
	if err := kubeconfig.FindAuthPlugin(); err != nil {
		d.fail("gke-gcloud-auth-plugin is not on PATH", "gcloud components install gke-gcloud-auth-plugin")
	} else {
		d.pass("gke-gcloud-auth-plugin is installed")
	}
	if !signedIn || !d.checkProject() {
		return errors.New("the other checks need that mended first")
	}
	d.checkBilling()
	computeIsOn := d.checkAPIs()
	d.checkRoles()
	d.checkSharedVPC()
	if computeIsOn {
		d.checkQuota(plan.RequiredQuota)
	}
	if d.failed > 0 {
		return fmt.Errorf("%d of the checks failed", d.failed)
	}
	if d.unsure > 0 {
		d.print("No check failed, but see to the lines marked ? before pulumi up.")
	} else {
		d.print("Project " + d.Project + " is ready for pulumi up.")
	}
	return nil
}

func (d *doctor) checkSignIn() bool {
	if _, err := exec.LookPath("gcloud"); err != nil {
		d.fail("gcloud is not on PATH", "https://cloud.google.com/sdk/docs/install")
		return false
	}
	var accounts []struct{ Account string }
	if err := gcloud(&accounts, "auth", "list", "--filter=status:ACTIVE"); err != nil {
		d.fail(fmt.Sprintf("gcloud's accounts can't be listed: %v", err), "gcloud auth login")
	} else if len(accounts) == 0 {
		d.fail("gcloud is not signed in", "gcloud auth login")
	} else {
		d.account = accounts[0].Account
		d.pass("gcloud is signed in as %s", d.account)
	}
	if _, err := output("gcloud", "auth", "application-default", "print-access-token", "--quiet"); err != nil {
		d.fail("Pulumi has no application-default credentials, or they have expired", "gcloud auth application-default login")
	} else {
		d.pass("Pulumi has application-default credentials; the checks below take them to be that account's")
	}
	return d.account != ""
}

func (d *doctor) checkProject() bool {
	var project struct{ ProjectNumber, LifecycleState string }
	switch err := gcloud(&project, "projects", "describe", d.Project); {
	case err != nil:
		d.fail(fmt.Sprintf("project %s can't be read: %v", d.Project, err), "compare gcp:project with gcloud projects list")
	case project.LifecycleState != "ACTIVE":
		d.fail("project "+d.Project+" is "+project.LifecycleState, "gcloud projects undelete "+d.Project)
	default:
		d.projectNumber = project.ProjectNumber
		d.pass("project %s exists", d.Project)
	}
	return d.projectNumber != ""
}

func (d *doctor) checkBilling() {
	var billing struct {
		BillingEnabled     bool
		BillingAccountName string
	}
	err := gcloud(&billing, "billing", "projects", "describe", d.Project)
	switch account := path.Base(billing.BillingAccountName); {
	case err != nil:
		d.doubt(fmt.Sprintf("billing can't be read: %v", err), "https://console.cloud.google.com/billing/linkedaccount?project="+d.Project)
	case !billing.BillingEnabled:
		d.fail("billing is off", "gcloud billing projects link "+d.Project+" --billing-account ACCOUNT_ID")
	case d.Budget != nil && d.Budget.BillingAccount != account:
		d.fail("the project is billed to "+account+", so a budget on "+d.Budget.BillingAccount+" would count nothing", "pulumi config set --path budget.billingAccount "+account)
	default:
		d.pass("billing is on, to %s", account)
	}
}

// checkAPIs looks for those that the stack needs before it can enable the others, and reports whether quota can be read.
func (d *doctor) checkAPIs() (computeIsOn bool) {
	isOn := d.requireAPIs(d.Project, "serviceusage.googleapis.com", "cloudresourcemanager.googleapis.com")
	if isOn("compute.googleapis.com") {
		return true
	}
	d.fail("the quota can't be read while compute.googleapis.com is off", "gcloud services enable compute.googleapis.com --project "+d.Project)
	return false
}

// requireAPIs also returns a test for the project's other APIs. If they can't be listed, that test takes each to be on.
func (d *doctor) requireAPIs(project string, apis ...string) (isOn func(api string) bool) {
	type service struct{ Config struct{ Name string } }
	var enabled []service
	if err := gcloud(&enabled, "services", "list", "--enabled", "--project", project); err != nil {
		d.doubt(fmt.Sprintf("the APIs of %s can't be listed: %v", project, err), "https://console.cloud.google.com/apis/dashboard?project="+project)
		return func(string) bool { return true }
	}
	isOn = func(api string) bool {
		return slices.ContainsFunc(enabled, func(s service) bool { return s.Config.Name == api })
	}
	for _, api := range apis {
		if isOn(api) {
			d.pass("%s is on in %s", api, project)
		} else {
			d.fail(api+" is off in "+project, "gcloud services enable "+api+" --project "+project)
		}
	}
	return isOn
}

func (d *doctor) checkSharedVPC() {
	host := d.Network.Existing
	if host == nil || !host.Shared {
		return
	}
	var attachedTo struct{ Name string }
	if err := gcloud(&attachedTo, "compute", "shared-vpc", "get-host-project", d.Project); err != nil {
		d.doubt(fmt.Sprintf("the project's Shared VPC host can't be read: %v", err), "gcloud compute shared-vpc associated-projects list "+host.Project)
	} else if attachedTo.Name != host.Project {
		d.fail(d.Project+" is not attached to the Shared VPC of "+host.Project, "gcloud compute shared-vpc associated-projects add "+d.Project+" --host-project "+host.Project)
	} else {
		d.pass("%s is attached to the Shared VPC of %s", d.Project, host.Project)
	}
	d.requireAPIs(host.Project, "container.googleapis.com")
	d.checkHostRoles(host)
}
