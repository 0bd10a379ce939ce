# The systems that the experiments compare. runs.sh sources this file.

# Sets `training` and `decoding` to a system's flags, and `has_trees` if its trees are worth keeping.
describe() {
    local words=(--criterion label_smoothed_cross_entropy)
    local trees=(--criterion tree_cross_entropy --dropout 0.2)
    local transformer=(--{en,de}coder-normalize-before --dropout "${dropout:-0.2}")
    local taught=("${transformer[@]}" --arch syntax_transformer_small --criterion syntax_cross_entropy)
    local bert=("${words[@]}" --bert-layers 4 --freeze-bert --bert-cache "$work/cache" --dropout 0.2)
    decoding=(--beam 5 --max-len-a 2 --max-len-b 10) has_trees=
    case $1 in
        stock)
            training=(
                "${transformer[@]}" "${words[@]}" --arch transformer
                --{en,de}coder-{layers=2,embed-dim=256,ffn-embed-dim=512,attention-heads=4}
            )
            ;;
        taught) training=("${taught[@]}") has_trees=yes ;;
        control) training=("${taught[@]}" --syntax-control) ;;
        lstm)
            training=(
                "${words[@]}" --arch lstm --dropout 0.2 --encoder-bidirectional
                --{en,de}coder-{layers=2,embed-dim=256} --decoder-out-embed-dim 256
            )
            ;;
        seq2drnn*_control) training=(--arch "${1%_*}" "${trees[@]}" --syntax-control) ;;
        seq2drnn*) training=(--arch "$1" "${trees[@]}") has_trees=yes ;;
        bert_transformer | sgbc | sgbd) training=("${bert[@]}" --arch "$1_small") ;;
        sgb[cd]_random) training=("${bert[@]}" --arch "${1%_*}_small" --graph-control random) ;;
        *) fail "there is no system $1" ;;
    esac
}
