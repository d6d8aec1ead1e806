package cloud

// Known returns every cloud that we have facts for.
func Known() []Cloud { return []Cloud{openStack(), aws(), gcp(), azure(), local()} }

func openStack() Cloud {
	return Cloud{
		Type: "openstack", DNSType: "openstack-designate", Version: "v1.59.1",
		WrongRequests: []string{"badRequest", "could not find DNS zone"},
		Pools:         Pools{NeedZones: true, DeleteWhenIdle: "serverGroup"},
		Credentials: Credentials{
			Logins: [][]string{
				{"authURL", "domainName", "tenantName", "username", "password"},
				{"authURL", "domainName", "tenantName", "applicationCredentialID", "applicationCredentialSecret"},
				{"authURL", "domainName", "tenantName", "username", "applicationCredentialName", "applicationCredentialSecret"},
			},
			Exclusive: []string{"password", "applicationCredentialSecret"},
			OneLine:   true,
			ForDNS: map[string]string{
				"authURL":    "OS_AUTH_URL",
				"domainName": "OS_DOMAIN_NAME", "tenantName": "OS_PROJECT_NAME", "username": "OS_USERNAME", "password": "OS_PASSWORD",
				"applicationCredentialID":     "OS_APPLICATION_CREDENTIAL_ID",
				"applicationCredentialName":   "OS_APPLICATION_CREDENTIAL_NAME",
				"applicationCredentialSecret": "OS_APPLICATION_CREDENTIAL_SECRET",
			},
		},
		Required: map[string][]string{
			"InfrastructureConfig":                                    {"floatingPoolName", "networks"},
			"InfrastructureConfig.networks":                           {"workers|worker|subnetPool|subnetId"},
			"ControlPlaneConfig":                                      {"loadBalancerProvider"},
			"CloudProfileConfig":                                      {"machineImages", "keystoneURL|keystoneURLs", "constraints"},
			"CloudProfileConfig.constraints":                          {"floatingPools", "loadBalancerProviders"},
			"CloudProfileConfig.machineImages[]":                      {"name", "versions"},
			"CloudProfileConfig.machineImages[].versions[]":           {"version"},
			"CloudProfileConfig.machineImages[].versions[].regions[]": {"name", "id"},
			"WorkerConfig.serverGroup":                                {"policy"},
		},
		Bastion: Bastion{CannotBeMade: DeadEnd{
			Text: "not found in server addresses",
			Cause: "On OpenStack a Bastion works only in a network that is named like the Shoot's technical ID.\n" +
				"gardenadm init renames the network to kube-system, unless it is your own (networks.id).",
		}},
		Takeover: Takeover{
			LastBastion: true, OwnNetwork: "networks.id",
			UIDInHash:      "serverGroup", // its name has the UID, and its ID is in the hash
			LeftBehind:     "the key pair kube-system, which all self-hosted Shoots of this OpenStack user share",
			ChartNeedsFlag: true,
		},
		KeysFromProfile: keystoneKeys,
	}
}

func aws() Cloud {
	noSubnet := DeadEnd{
		Text: `-public-utility-z0": subnet not found`,
		Cause: "On AWS the extension looks for the subnet <technical ID>-public-utility-z0 to make or delete a Bastion.\n" +
			"gardenadm init renames that subnet, unless it is your own.",
	}
	return Cloud{
		Type: "aws", DNSType: "aws-route53", Version: "v1.76.2",
		Pools: Pools{NeedNodeTemplate: true, NeedVolume: true, NeedZones: true},
		Bastion: Bastion{
			// The extension sends all ranges again, and EC2 refuses those that it has already.
			FixedIngress: true,
			// The reconcile revokes the rule that the Bastion has added to the machines' security group.
			CutOffByInfrastructure: true,
			CannotBeMade:           noSubnet,
			CannotBeDeleted:        noSubnet,
		},
		Takeover: Takeover{
			Damage:   "It makes a second security group for later machines, and the first machine does not admit them.",
			SafeWith: "networks.nodesSecurityGroupID",
			Remedy:   "That is a group of your own, in your own VPC. A Bastion needs it to be named <technical ID>-nodes.",

			LastBastion: true, OwnNetwork: "networks.zones.workersSubnetID",
			LeftBehind:     "the IAM role and instance profile kube-system-nodes, and the key pair kube-system-ssh-publickey",
			ChartNeedsFlag: true,
		},
		Credentials: Credentials{
			Logins:  [][]string{{"accessKeyID", "secretAccessKey"}, {"token", "roleARN"}},
			OneLine: true,
			ForDNS:  map[string]string{"accessKeyID": "AWS_ACCESS_KEY_ID", "secretAccessKey": "AWS_SECRET_ACCESS_KEY"},
		},
		Required: map[string][]string{
			"InfrastructureConfig":                                    {"networks"},
			"InfrastructureConfig.networks":                           {"vpc", "zones"},
			"InfrastructureConfig.networks.zones[]":                   {"name"},
			"CloudProfileConfig":                                      {"machineImages"},
			"CloudProfileConfig.machineImages[]":                      {"name", "versions"},
			"CloudProfileConfig.machineImages[].versions[]":           {"version", "regions|capabilityFlavors"},
			"CloudProfileConfig.machineImages[].versions[].regions[]": {"name", "ami"},
		},
	}
}

func gcp() Cloud {
	return Cloud{
		Type: "gcp", DNSType: "google-clouddns", Version: "v1.58.2",
		Pools:       Pools{NeedNodeTemplate: true, NeedVolume: true, NeedZones: true},
		Bastion:     Bastion{RefusesIPv6: true},
		Credentials: Credentials{Logins: [][]string{{"serviceaccount.json"}, {"credentialsConfig"}}},
		Required: map[string][]string{
			"InfrastructureConfig":                          {"networks"},
			"InfrastructureConfig.networks":                 {"workers|worker|subnetWorkers"},
			"InfrastructureConfig.networks.subnetWorkers":   {"name"},
			"ControlPlaneConfig":                            {"zone"},
			"CloudProfileConfig":                            {"machineImages"},
			"CloudProfileConfig.machineImages[]":            {"name", "versions"},
			"CloudProfileConfig.machineImages[].versions[]": {"version", "image|capabilityFlavors"},
		},
		Takeover: Takeover{
			Damage:   "It makes a second network for later machines, which cannot reach the first machine.",
			SafeWith: "networks.subnetWorkers.name",
			Remedy:   "That is a subnet of your own, in networks.vpc. Its NAT and firewall rules are yours to make too.",

			LeftBehind:     "the service account kube-system, if the extension makes one",
			ChartNeedsFlag: true,
		},
	}
}

func azure() Cloud {
	return Cloud{
		Type: "azure", DNSType: "azure-dns", Version: "v1.66.0",
		Pools:   Pools{NeedVolume: true, NumberedZones: true},
		Bastion: Bastion{FixedIngress: true}, // the extension does not notice the change
		Credentials: Credentials{
			Logins:  [][]string{{"subscriptionID", "tenantID", "clientID", "clientSecret"}},
			OneLine: true,
			ForDNS: map[string]string{
				"subscriptionID": "AZURE_SUBSCRIPTION_ID", "tenantID": "AZURE_TENANT_ID",
				"clientID": "AZURE_CLIENT_ID", "clientSecret": "AZURE_CLIENT_SECRET",
			},
		},
		Required: map[string][]string{
			"InfrastructureConfig":               {"networks"},
			"InfrastructureConfig.networks":      {"workers|zones|subnet"},
			"CloudProfileConfig":                 {"machineImages", "countFaultDomains", "countUpdateDomains"},
			"CloudProfileConfig.machineImages[]": {"name", "versions"},
			"CloudProfileConfig.machineImages[].versions[]": {
				"version", "urn|id|communityGalleryImageID|sharedGalleryImageID|capabilityFlavors",
			},
		},
		Takeover: Takeover{
			Damage:   "It makes a second resource group and network for later machines, which cannot reach the first machine.",
			SafeWith: "resourceGroup.name",
			Remedy: "Name a group that does not exist yet: the extension makes it, and may delete it with all that it holds.\n" +
				"The extension's admission refuses that field, so a garden cluster may not accept the Shoot later.",

			ChartNeedsFlag: true,
		},
	}
}

// local is provider-local, which is part of Gardener. Its machines are Pods.
func local() Cloud {
	return Cloud{
		Type: "local", DNSType: "local", Version: GardenerVersion,
		Credentials: Credentials{Logins: [][]string{{"kubeconfig"}}, MachinesOnly: true},
		Required:    map[string][]string{"CloudProfileConfig": {"machineImages"}},
	}
}
