package spawn

import (
	"fmt"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
)

// User is an account to run as.
type User struct {
	syscall.Credential
	Name, Home string
}

// LookupUser resolves "user" or "user:group" as Docker's USER does: digits are an id, an id with
// no account gets group 0 and the home /, and naming a group drops the account's other groups.
// The groups that the platform added to curfew are kept.
func LookupUser(spec string) (*User, error) {
	name, group, _ := strings.Cut(spec, ":")
	u := &User{Name: name, Home: "/"}
	groups, _ := user.ParseGroupFile("/etc/group") // Without the file, only numeric ids resolve.
	var account user.User
	var err error
	var isNumeric bool
	if u.Uid, isNumeric = parseID(name); isNumeric {
		account, err = user.LookupUid(int(u.Uid))
	} else if account, err = user.LookupUser(name); err != nil {
		return nil, fmt.Errorf("there is no user %q in /etc/passwd. Add it or give a numeric id", name)
	}
	if err == nil {
		u = &User{Name: account.Name, Home: account.Home, Uid: uint32(account.Uid), Gid: uint32(account.Gid)}
		if group == "" {
			u.Groups = listAccountGroups(account, groups)
		}
	}
	u.Groups = append(u.Groups, listPlatformGroups(groups)...)
	sort.Slice(u.Groups, func(i, j int) bool { return u.Groups[i] < u.Groups[j] })
	u.Groups = slices.Compact(u.Groups)
	if group == "" {
		return u, nil
	}
	if u.Gid, isNumeric = parseID(group); isNumeric {
		return u, nil
	}
	index := slices.IndexFunc(groups, func(g user.Group) bool { return g.Name == group })
	if index < 0 {
		return nil, fmt.Errorf("there is no group %q in /etc/group. Add it or give a numeric id", group)
	}
	u.Gid = uint32(groups[index].Gid)
	return u, nil
}

func listAccountGroups(account user.User, groups []user.Group) []uint32 {
	ids := []uint32{uint32(account.Gid)}
	for _, group := range groups {
		if slices.Contains(group.List, account.Name) {
			ids = append(ids, uint32(group.Gid))
		}
	}
	return ids
}

// listPlatformGroups returns curfew's supplementary groups that root does not have through its
// own account: those of --group-add or fsGroup.
func listPlatformGroups(groups []user.Group) (ids []uint32) {
	root, err := user.LookupUid(0)
	if err != nil {
		root = user.User{Name: "root"}
	}
	rootGroups := listAccountGroups(root, groups)
	inherited, _ := os.Getgroups() // It fails only for a list that grows during the call.
	for _, id := range inherited {
		if id != 0 && !slices.Contains(rootGroups, uint32(id)) {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != 1<<32-1 // (uid_t)-1 means "no change" to the kernel.
}
