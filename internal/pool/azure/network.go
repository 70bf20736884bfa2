package azure

import (
	"context"
	"strings"
)

// addresses are a machine's IP addresses. It may have no public one.
type addresses struct {
	private, public string
	// isComplete is false while Azure has yet to assign one of them.
	isComplete bool
}

type reference struct{ ID string }

type networkInterface struct {
	Properties struct {
		Primary          bool
		VirtualMachine   reference
		IPConfigurations []ipConfiguration
	}
}

type ipConfiguration struct {
	Properties struct {
		Primary          bool
		PrivateIPAddress string
		PublicIPAddress  reference
	}
}

type publicAddress struct {
	ID         string
	Properties struct{ IPAddress string }
}

// pathKey returns the form in which to compare a resource's path. Azure's services spell one path in different cases.
func pathKey(path string) string { return strings.ToLower(path) }

// lookUpAddresses returns the addresses of all machines, by the pathKey of each.
func (s *ScaleSet) lookUpAddresses(ctx context.Context) (map[string]addresses, error) {
	interfaces, err := getAll[networkInterface](ctx, s.api, s.api.url+"/networkInterfaces?"+networkVersion)
	if err != nil {
		return nil, err
	}
	var publicByPath map[string]string
	byMachine := map[string]addresses{}
	for path, primary := range primaryConfigurations(interfaces) {
		ips := addresses{private: primary.Properties.PrivateIPAddress}
		publicPath := pathKey(primary.Properties.PublicIPAddress.ID)
		if publicPath != "" && publicByPath == nil {
			if publicByPath, err = s.publicAddresses(ctx); err != nil {
				return nil, err
			}
		}
		ips.public = publicByPath[publicPath]
		ips.isComplete = ips.private != "" && (publicPath == "" || ips.public != "")
		byMachine[path] = ips
	}
	return byMachine, nil
}

// primaryConfigurations returns the primary configuration of each machine's primary interface. Where none is marked, it is the first.
func primaryConfigurations(interfaces []networkInterface) map[string]ipConfiguration {
	byMachine := map[string]ipConfiguration{}
	for _, each := range interfaces {
		path := pathKey(each.Properties.VirtualMachine.ID)
		if _, found := byMachine[path]; found && !each.Properties.Primary {
			continue
		}
		for i, configuration := range each.Properties.IPConfigurations {
			if i == 0 || configuration.Properties.Primary {
				byMachine[path] = configuration
			}
		}
	}
	return byMachine
}

// publicAddresses returns the scale set's public addresses, by the pathKey of each.
func (s *ScaleSet) publicAddresses(ctx context.Context) (map[string]string, error) {
	all, err := getAll[publicAddress](ctx, s.api, s.api.url+"/publicipaddresses?"+networkVersion)
	if err != nil {
		return nil, err
	}
	byPath := map[string]string{}
	for _, each := range all {
		byPath[pathKey(each.ID)] = each.Properties.IPAddress
	}
	return byPath, nil
}
