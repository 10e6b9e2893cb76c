// Sumdb checks gateledger's checkpoints and proofs with the code behind Go's checksum database.
//
//	sumdb checkpoint VKEY < CHECKPOINT
//	sumdb inclusion VKEY < TLOG_PROOF
//	sumdb consistency VKEY OLD_CHECKPOINT < ADD_CHECKPOINT_REQUEST
//
// It prints what it checked, or exits with 1. OLD_CHECKPOINT is the text, not a file's name.
package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func after(prefix, line string) string {
	if !strings.HasPrefix(line, prefix) {
		log.Fatalf("expected %q, found %q", prefix, line)
	}
	return line[len(prefix):]
}

// openCheckpoint parses the text itself because tlog.ParseTree accepts only Go's own origin.
func openCheckpoint(key note.Verifier, signed string) tlog.Tree {
	lines := strings.Split(must(note.Open([]byte(signed), note.VerifierList(key))).Text, "\n")
	if len(lines) != 4 || lines[0] != key.Name() {
		log.Fatal("not a checkpoint of this key")
	}
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

// openProof splits both kinds of proof: header lines, hashes, an empty line, a checkpoint.
func openProof(key note.Verifier, text string, headerLines int) ([]string, []tlog.Hash, tlog.Tree) {
	proof, checkpoint, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(proof, "\n")
	if len(lines) < headerLines {
		log.Fatal("the proof is cut short")
	}
	var hashes []tlog.Hash
	for _, line := range lines[headerLines:] {
		hashes = append(hashes, must(tlog.ParseHash(line)))
	}
	return lines[:headerLines], hashes, openCheckpoint(key, checkpoint)
}

func checkInclusion(key note.Verifier, proof string) {
	header, hashes, tree := openProof(key, proof, 3)
	if header[0] != "c2sp.org/tlog-proof@v1" {
		log.Fatal("not a tlog-proof")
	}
	entry := must(base64.StdEncoding.DecodeString(after("extra ", header[1])))
	index := must(strconv.ParseInt(after("index ", header[2]), 10, 64))
	check(tlog.CheckRecord(hashes, tree.N, tree.Hash, index, tlog.RecordHash(entry)))
	fmt.Printf("event %d of %d is %x\n", index, tree.N, entry)
}

func checkConsistency(key note.Verifier, oldCheckpoint, request string) {
	old := openCheckpoint(key, oldCheckpoint)
	header, hashes, tree := openProof(key, request, 1)
	if header[0] != fmt.Sprintf("old %d", old.N) {
		log.Fatal("the proof starts from another size")
	}
	check(tlog.CheckTree(hashes, tree.N, tree.Hash, old.N, old.Hash))
	fmt.Printf("%d extends %d\n", tree.N, old.N)
}

func main() {
	const usage = "usage: sumdb checkpoint VKEY | inclusion VKEY | consistency VKEY OLD_CHECKPOINT"
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal(usage)
	}
	key := must(note.NewVerifier(os.Args[2]))
	input := string(must(io.ReadAll(os.Stdin)))
	switch command := os.Args[1]; {
	case command == "checkpoint":
		fmt.Printf("%d events\n", openCheckpoint(key, input).N)
	case command == "inclusion":
		checkInclusion(key, input)
	case command == "consistency" && len(os.Args) == 4:
		checkConsistency(key, os.Args[3], input)
	default:
		log.Fatal(usage)
	}
}
