// Package maketest tests the project as a user meets it: installed, and run through make and a shell.
package maketest
