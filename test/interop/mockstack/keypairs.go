package mockstack

import (
	"net/http"

	"golang.org/x/crypto/ssh"
)

type keyPair struct {
	common
	PublicKey string `json:"public_key"`
}

func (c *Cloud) serveKeyPairs() {
	c.keyPairs.kind = KeyPair
	c.handle(nova, "GET /os-keypairs/{id}", http.StatusOK, c.keyPairs.show)
	c.handle(nova, "POST /os-keypairs", http.StatusOK, c.createKeyPair)
	c.handle(nova, "DELETE /os-keypairs/{id}", http.StatusAccepted, c.keyPairs.deletion(nil))
}

func (c *Cloud) createKeyPair(r *http.Request) (object, error) {
	pair := new(keyPair)
	if err := decode(r, KeyPair, pair, "name", "public_key"); err != nil {
		return nil, err
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(pair.PublicKey)); err != nil {
		return nil, badRequest("Keypair data is invalid: failed to generate fingerprint")
	}
	if _, exists := c.keyPairs.named(pair.Name); exists {
		return nil, refuse(http.StatusConflict, "", "Key pair '%s' already exists.", pair.Name)
	}
	if err := checkQuota(c, &c.keyPairs); err != nil {
		return nil, err
	}
	pair.ID = pair.Name // a URL has its name
	return c.keyPairs.wrap(c.keyPairs.add(pair)), nil
}
