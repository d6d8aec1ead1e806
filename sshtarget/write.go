package sshtarget

type abandonedStages struct{}
