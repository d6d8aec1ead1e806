package cloud

import (
	"cmp"
	"encoding/json"
)

// keystoneKeys is [Cloud.KeysFromProfile] for OpenStack. The extension's webhook
// copies the same keys, but only to one Secret, and only if that is written after
// the webhook is registered.
func keystoneKeys(valueOf func(key string) string, profileConfig []byte, region string) map[string]string {
	var profile struct {
		URL      string `json:"keystoneURL"`
		CACert   string `json:"keystoneCACert"`
		Insecure bool   `json:"keystoneForceInsecure"`
		Regions  []struct {
			Region string `json:"region"`
			URL    string `json:"url"`
			CACert string `json:"caCert"`
		} `json:"keystoneURLs"`
	}
	if json.Unmarshal(profileConfig, &profile) != nil {
		return nil // the check of the provider configs names the field
	}
	for _, entry := range profile.Regions {
		if entry.Region == region {
			profile.URL, profile.CACert = entry.URL, cmp.Or(entry.CACert, profile.CACert)
			break
		}
	}

	// A Secret for DNS may use the names of OpenStack's environment variables.
	if own := cmp.Or(valueOf("authURL"), valueOf("OS_AUTH_URL"), profile.URL); own == "" || own != profile.URL {
		return nil // the profile says nothing about this Secret's Keystone
	}
	keys := map[string]string{}
	if valueOf("authURL") == "" {
		keys["authURL"] = profile.URL
	}
	if profile.CACert != "" && valueOf("caCert") == "" && valueOf("OS_CACERT") == "" {
		keys["caCert"] = profile.CACert
	}
	if profile.Insecure && valueOf("insecure") == "" {
		keys["insecure"] = "true"
	}
	return keys
}
