package spool

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"testing"
	"testing/synctest"
)

func tempFile(t *testing.T) *os.File {
	t.Helper()
	file, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func readAll(f *File) (string, error) {
	text, err := io.ReadAll(io.NewSectionReader(f, 0, math.MaxInt64))
	return string(text), err
}

func TestAReadWaitsUntilNoGapIsBeforeItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, read := New(tempFile(t)), make(chan string, 1)
		go func() {
			buffer := make([]byte, 3)
			n, _ := f.ReadAt(buffer, 2)
			read <- string(buffer[:n])
		}()
		for _, offset := range []int64{4, 2, 5, 3, 0, 1} {
			synctest.Wait()
			if len(read) > 0 {
				t.Fatalf("read %q before byte %d was written", <-read, offset)
			}
			_, _ = f.WriteAt([]byte{'a' + byte(offset)}, offset)
		}
		if got := <-read; got != "cde" {
			t.Errorf("read %q", got)
		}
		f.Finish(nil)
		if got, err := readAll(f); got != "abcdef" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

var errBroken = errors.New("broken")

func TestAFailedWriteNeverLooksLikeTheEnd(t *testing.T) {
	var readErr error
	_, err := Pipe(t.Context(), tempFile(t), func(_ context.Context, w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return errBroken
	}, func(_ context.Context, f *File) error {
		_, readErr = readAll(f)
		return errors.New("the upload has failed")
	})
	if !errors.Is(err, errBroken) || !errors.Is(readErr, errBroken) {
		t.Errorf("got %v, and the reader %v", err, readErr)
	}
}

func TestAFailedReadStopsTheWriter(t *testing.T) {
	_, err := Pipe(t.Context(), tempFile(t), func(ctx context.Context, _ io.Writer) error {
		<-ctx.Done()
		return ctx.Err()
	}, func(context.Context, *File) error { return errBroken })
	if !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
}
