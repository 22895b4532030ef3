// Package callpb holds the messages of calls.
package callpb

//go:generate protoc --go_out=. --go_opt=paths=source_relative call.proto
