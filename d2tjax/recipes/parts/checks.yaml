# What `checks=true` adds to a recipe. The checker is the reranker's classifier.
extends: parts/reranker
decode: {check: true, rerank: 0}
train: {skip_noisy: true}
