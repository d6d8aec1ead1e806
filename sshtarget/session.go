package sshtarget

type sessionPool struct{}
