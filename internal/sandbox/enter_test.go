package sandbox_test

const roleEnv = "SANDBOX_TEST_ROLE"

func play(string) {}
