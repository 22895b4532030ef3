// Package jobwire holds the messages that cells exchange about jobs.
package jobwire

//go:generate protoc -I . -I ../../../grid/wire --go_out=. --go_opt=paths=source_relative jobwire.proto
