// Takes the place of the file that imports the Go types of every Kubernetes kind.
package v2

import (
	"errors"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// RegisterResource serves the components ConfigFile, ConfigGroup and Chart, which moorage does not use.
func RegisterResource(_ *pulumi.Context, _, _, _ string, _ pulumi.Input,
	_ ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
	return nil, errors.New("the sandbox's build of this provider has no ConfigFile, ConfigGroup or Chart: " +
		"put `pulumi` on PATH and delete the provider from ~/.cache/moorage, to get the released one")
}
