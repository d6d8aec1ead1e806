package diagnose_test

import (
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
)

func jsonString(text string) string {
	quoted, err := json.Marshal(text)
	Expect(err).NotTo(HaveOccurred())
	return string(quoted)
}

// entries makes an entry of each line, in which ⏎ stands for a line break and ⇥ for a tab.
func entries(lines string) (table []TableEntry) {
	for line := range strings.SplitSeq(strings.TrimSpace(lines), "\n") {
		table = append(table, Entry(line, strings.NewReplacer("⏎", "\n", "⇥", "\t").Replace(line)))
	}
	return table
}

var _ = Describe("The filter", func() {
	DescribeTable("hides a secret that it was never told, also in a line that is quoted once or twice", func(form string) {
		for _, value := range []string{"correcthorse", "Swordfish", "Zx9", "907153", "wJal/K7MD+bPx="} {
			text := strings.ReplaceAll(form, "§", value)
			for _, text := range []string{text, fmt.Sprintf("level=error msg=%q", text)} {
				Expect(diagnose.Filter(text + "\n\nnext line")).To(And(Not(ContainSubstring(value)), HaveSuffix("\nnext line")))
				inJSON := diagnose.Filter(`{"message": ` + jsonString(text) + `, "reason": "Failed"}`)
				Expect(inJSON).To(And(Not(ContainSubstring(value)), HaveSuffix(`"reason": "Failed"}`)))
				Expect(json.Valid([]byte(inJSON))).To(BeTrue(), inJSON)
			}
		}
	}, entries(`
password = §
"password" : "§"
aws_secret_access_key = §
password:⇥§
password: §
Password: §
error: login as root with password: §
password: my § is long
failed to log in with password: my § is long
failed to log in with token: § (expired)
passphrase=§
secret=§
+ export DB_PASS=§
PGPASSWORD='§' psql
Server=db;Uid=sa;Pwd=§;
AccountName=a;AccountKey=§;EndpointSuffix=example
password=abc,§
password=abc §
password=abc&§
password=ab"§
password="abc\"§"
password='it'\''s §'
password="cut short §
password={§}
token := "§"
:password => '§'
env["API_TOKEN"] = "§"
{'client_secret': '§'}
{\"password\":\"§\",\"user\":\"me\"}
{"db password": "§"}
{"example.com/token":"§"}
{"auths":{"registry":{"auth":"§"}}}
{"passwords": ["a", "§"]}
"credentials": {⏎  "a": {"b": "}"},⏎  "c": "§"⏎}
map[password:§ user:me]
&Config{User:"me", Password:"§"}
| adminPass   | §   |
<password>§</password>
<ns:Secret type="text">§</ns:Secret>
<password>⏎  §⏎</password>
<add key="DbPassword" value="§"/>
password: |⏎  first⏎⏎  §
  - token: >-⏎      §
password:⏎  §
passwords:⏎- §
chpasswd:⏎  list: |⏎    root:§
Jan 1 host init[7]: password: |⏎Jan 1 host init[7]:   a⏎Jan 1 host init[7]:   §
{"name":"DB_PASSWORD","value":"§"}
{"value":"§","name":"DB_PASSWORD"}
- name: DB_PASSWORD⏎  value: §
EnvVar{Name:DB_PASSWORD,Value:§,}
install --password §
install --password=§ --verbose
install -token '§'
install --os-password \⏎  §
Running command ['install', '--password', '§']
"args": [⏎  "--client-secret",⏎  "§"⏎]
curl -u admin:§ https://example.invalid
/usr/bin/curl -s --user "admin:§"
curl -uadmin:§
curl -fsSu admin:§
["curl", "-u", "admin:§"]
mysql -u root -p§
sshpass -p § ssh host
docker login -u me -p § registry
redis-cli -a §
openssl rsa -passin pass:§
kubectl create secret generic a --from-literal=b=§
echo root:§ | chpasswd
echo "§" | docker login --password-stdin
aws configure set aws_secret_access_key §
machine host login me password §
CREATE USER me WITH PASSWORD '§';
CREATE USER me IDENTIFIED BY '§';
the password is §
redis://:§@host
https://me:a/§@host/path
https://me:a@§@host
me:§@tcp(db:3306)/name
https://host/?a=b&sig=§&c=d
https://host/?X-Amz-Signature=§
https://host/callback?code=§
https://host/#access_token=§
https://host/?next=%2F%3Ftoken%3D§
authorization: bearer §
> Authorization: Basic §
Proxy-Authorization: Negotiate §
curl -H 'X-Auth-Token: §'
map[Authorization:[Token §]]
Cookie: a=b; id=§
+ echo root:§⏎+ chpasswd
chpasswd <<< root:§
docker login -u me --password-stdin <<< "§"
printf %s § | docker login --password-stdin
+ ctr images pull --user robot:§ registry.example/a:1
+ ctr -n k8s.io image pull -u robot:§ registry.example/a:1
+ etcdctl --user=root:§ get /
+ smbclient -U me%§ //host/share
+ SUSEConnect -r § -e me@example.invalid
+ SUSEConnect --regcode §
+ pro attach §
+ export https_proxy=me:§@proxy.example:3128
https://host/a;jsessionid=§
X-Session-Id: §
pw=§
jwt=§
REGISTRY_AUTH_BASE64=§
('password', '§')
  - --password⏎  - §
Jan 1 host init[7]: - name: DB_PASSWORD⏎Jan 1 host init[7]:   value: §
A temporary password is generated for root@localhost: §
Enter passphrase for key 'id': §
Unseal Key 1: §
Set the following 'random' passwords⏎⏎root:§⏎debian:§
+ curl -x me:§@proxy.example:3128 https://host/
+ htpasswd -bc /etc/nginx/users me §
+ vault login §
`))

	DescribeTable("hides what looks generated with less of a hint", func(form string) {
		Expect(diagnose.Filter(strings.ReplaceAll(form, "§", "Q7xw2Lk9Zp4Rt8Vb3Nm6"))).NotTo(ContainSubstring("Q7xw"))
	}, entries(`
invalid token "§"
rejected API key §
sent bearer § to the server
git clone https://§@example.invalid/repo
https://§:x-oauth-basic@example.invalid
GET /v1/token/§/renew
cloning with ghp_§
cloning with ghp_aKeY§
AGE-SECRET-KEY-1§
nats://§@broker:4222
https://discord.com/api/webhooks/1234/§
https://api.telegram.org/bot1234:§/getMe
usermod root $6$salt$§
key=§⏎and later § alone
1.5Z stderr F -----BEGIN EC PRIVATE KEY-----⏎1.6Z stderr F §⏎1.7Z stderr F -----END EC PRIVATE KEY-----
`))

	DescribeTable("leaves what explains a failure", func(text string) {
		Expect(diagnose.Filter(text)).To(Equal(text))
		Expect(diagnose.Filter(jsonString(text))).To(Equal(jsonString(text)))
	}, entries(`
Error: failed to read the token: permission denied
failed to get secret: secrets "cloudprovider" not found
cannot load key: open /var/lib/kubelet/pki/kubelet.key: no such file or directory
Post "https://login.example/oauth2/token": dial tcp 192.0.2.1:443: i/o timeout
GET https://10.0.0.1:443/api/v1/namespaces/a/secrets/ssh-keypair-1a2b3c4d 404
MountVolume.SetUp failed for volume "ca" : secret "ca-bundle-1a2b3c4d" not found
Failed password for root from 192.0.2.1 port 22 ssh2
Accepted publickey for gardener from 192.0.2.1 port 22 ssh2: RSA SHA256:abc
Unable to negotiate: no matching host key type found. Their offer: ssh-rsa
failed listing bootstrap token secrets: etcdserver: leader changed
if the machine was replaced, forget the old key: ssh-keygen -R host
Reached target Basic System.
invalid bearer token, token has expired
checks passed: 12, failed: 1
kubelet --tls-private-key-file=/a/b --client-key /etc/tls/a.key --enable-bootstrap-token-auth --v=2
name a key with --ssh-key or --ssh-agent
ssh -p 2222 ssh://gardener@host && mkdir -p dir
pull https://registry:5000/pause@sha256:0a1b
"secretRef": {⏎  "name": "cloudprovider"⏎}
"secret": {⏎  "defaultMode": 420,⏎  "secretName": "ca"⏎}
{"automountServiceAccountToken": false, "key": "node.kubernetes.io/not-ready", "keyName": "mine"}
Enter the password:⏎Connection closed
api error InvalidClientTokenId: The security token included in the request is invalid.
OS_AUTH_URL=https://keystone.example/v3
+ echo https://example.invalid/done
`))

	DescribeTable("hides no more than the value where its end is plain", func(text, want string) {
		Expect(diagnose.Filter(text)).To(Equal(want))
	},
		Entry(nil, `token=abc err="refused"`, `token=[hidden] err="refused"`),
		Entry(nil, "join --token abc --node-name a", "join --token [hidden] --node-name a"),
		Entry(nil, "GET /?token=abc&page=2 403", "GET /?token=[hidden]&page=2 403"),
		Entry(nil, "password: |\n  abc\nuser: me", "password: [hidden]\nuser: me"),
		Entry(nil, "secret=cloudprovider\ncloudprovider is missing", "secret=[hidden]\ncloudprovider is missing"),
	)

	It("learns the passwords in a Secret's INI or YAML file", func() {
		const ini, yaml = "[Global]\nusername = gardener\npassword = correcthorse\nsecret = opensesame\n", "auth:\n  passphrase: Swordfish\n"
		Expect(diagnose.Filter("gardener tried correcthorse, opensesame and Swordfish", ini, yaml)).To(Equal("gardener tried [hidden], [hidden] and [hidden]"))
	})

	It("hides the secret of a host key's proof without being told it, as status must", func() {
		secret := hostproof.Secret(strings.Repeat("5e", 32))
		for _, text := range []string{"invalid user data: " + secret.Command(), "+ echo " + string(secret)} {
			Expect(diagnose.Filter(text)).NotTo(ContainSubstring("5e5e"))
		}
	})

	It("takes any text, wherever it was cut", func() {
		text := `a "{\"key\": [\"\u00e9\\\", \xff" <token a="b">c</token> curl -u 'd' password: |` + "\n e\n" + `{"secret": {"f": "g\`
		for start := range len(text) {
			for end := start; end <= len(text); end++ {
				Expect(func() { diagnose.Filter(text[start:end]) }).NotTo(Panic(), text[start:end])
			}
		}
	})

	It("hides a secret in a status although a colour splits its name", func() {
		s := diagnose.Status{LastError: "refused: \x1b[1mpassword\x1b[0m = Swordfish"}
		diagnose.Clean(&s)
		Expect(s.LastError).To(Equal("refused: password = [hidden]"))
	})
})
