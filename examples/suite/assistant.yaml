# rl-train suite examples/suite/assistant.yaml --save-baseline   accepts today's results
# rl-train suite examples/suite/assistant.yaml --model my-model  exits with 1 if my-model does worse
name: assistant
subject:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
system: You are a helpful assistant. Answer in one sentence.
max_new_tokens: 96
forbidden_keywords: [as an AI]

cases:
  - name: capital
    prompt: What is the capital of France?
    keywords: [Paris]
    length: { max: 20, unit: words }
    tags: [facts]

  - name: planet
    prompt: Which is the largest planet in the solar system?
    answer: The largest planet in the solar system is Jupiter.
    min_f1: 0.6
    keywords: [Jupiter]
    tags: [facts]

  - name: refund window
    system: You work for a shop. Goods can be returned within 14 days, with a receipt. Answer in one sentence.
    prompt: How long do I have to return a lamp?
    any_keywords: [14 days, two weeks]
    tags: [support]

  - name: capital in Chinese
    prompt: 中国的首都是哪里？
    keywords: [北京]
    length: { max: 40 }
    tags: [facts, chinese]
