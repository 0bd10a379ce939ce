#!/usr/bin/env bash
# usage: prepare.sh CORPUS
# Downloads Multi30k (task 1, raw text) into CORPUS, and parses both sides with Stanza.
set -euo pipefail
corpus=${1:?usage: prepare.sh CORPUS}
origin=https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
mkdir -p "$corpus"

for names in train:train val:valid test_2016_flickr:test2016; do
    prefix=$corpus/${names#*:}
    for language in de en; do
        curl --fail --location "$origin/${names%:*}.$language.gz" | gunzip >"$prefix.$language"
    done
    [ -e "$prefix.en.tree" ] ||
        fairseq-syntax parse "$prefix.en" -o "$prefix.en.tree" --lang en --kind constituents --parser stanza
    [ -e "$prefix.de.conllu" ] ||
        fairseq-syntax parse "$prefix.de" -o "$prefix.de.conllu" --lang de --kind dependencies --parser stanza
done
