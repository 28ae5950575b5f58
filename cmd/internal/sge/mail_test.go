package sge

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecipientsAreOnlyAddresses(t *testing.T) {
	list := func(entries ...string) (text string) {
		for i := 0; i < len(entries); i += 2 {
			text += "<mail_list><MR_user>" + entries[i] + "</MR_user><MR_host>" + entries[i+1] + "</MR_host></mail_list>"
		}
		return "<JB_mail_list>" + text + "</JB_mail_list>"
	}
	require.Equal(t, []string{"a.b+c@example.org", "o'd"}, Recipients(list("a.b+c", "example.org", "o'd", ""), "ann"))
	require.Equal(t, []string{"ann"}, Recipients(list("-oQ", "x", "|id", "", "/etc/passwd", "", "a b", "c", "a", "b\nc"), "ann"))
}

func TestCountTasks(t *testing.T) {
	for tasks, want := range map[string]int{"": 1, "7": 1, "1-5:1": 5, "1,4-10:2": 5} {
		require.Equal(t, want, Job{Tasks: tasks}.CountTasks(), tasks)
	}
}
