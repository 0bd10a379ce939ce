#!/usr/bin/env bash
# usage: prepare.sh CORPUS
# Downloads Multi30k (task 1, raw text) into CORPUS. Files that are there already are kept.
set -euo pipefail
corpus=${1:?usage: prepare.sh CORPUS}
origin=https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
mkdir -p "$corpus"

for names in train:train val:valid test_2016_flickr:test2016; do
    prefix=$corpus/${names#*:}
    for language in de en; do
        [ -e "$prefix.$language" ] && continue
        curl --fail --location "$origin/${names%:*}.$language.gz" | gunzip >"$prefix.part"
        mv "$prefix.part" "$prefix.$language"
    done
done
