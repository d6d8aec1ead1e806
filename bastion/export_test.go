package bastion

func UserDataFor(user string) string {
	k, _ := newKeys()
	return string(userData(user, k, true))
}
