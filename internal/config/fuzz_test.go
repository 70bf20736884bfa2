package config

import "testing"

func FuzzAnyFileIsReadOrRefused(f *testing.F) {
	f.Add(shellEntry + "[runners.cache]\nType = 's3'\ns3 = {BucketName = 'b'}\n# end")
	f.Add(kubernetesEntry + "node_tolerations.a = ''\npull_policy = ['never']\n[[runners.kubernetes.services]]\nname = \"\"\"\r\n\"\"\"")
	f.Add("runners = [{url = 1, feature_flags = []}, 2]\n[session_server]")
	f.Fuzz(func(t *testing.T, text string) {
		if config, _, err := Parse("config.toml", []byte(text)); (config == nil) == (err == nil) {
			t.Fatalf("got %v and %v", config, err)
		}
		Examine("config.toml", []byte(text), ExamineOptions{Purpose: ForCheck}).Findings()
		file, err := newFile("config.toml", []byte(text))
		if err != nil || file.CheckEditable() != nil {
			return
		}
		before := len(file.Entries)
		if err := file.Append(sampleDraft(t)); err != nil || len(file.Entries) != before+1 {
			t.Fatalf("%d entries became %d: %v", before, len(file.Entries), err)
		}
		if err := file.Remove(func(Entry) bool { return true }); err != nil {
			t.Fatal(err)
		}
	})
}
