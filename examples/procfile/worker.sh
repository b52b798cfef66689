#!/bin/sh
trap 'last=1' TERM
until [ "$last" ]; do
	echo "began a job for $SITE"
	sleep 2 && echo "finished it"
done
