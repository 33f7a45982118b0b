package main

import (
	"bytes"
	"os"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generateFiles("../../../../docs")
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range files {
		if content, _ := os.ReadFile(path); !bytes.Equal(content, expected) {
			t.Errorf("%s is out of date; run: go generate ./gateway/config", path)
		}
	}
}
