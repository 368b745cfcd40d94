/** The files of a Hugging Face model folder that rl-train reads and writes. */
export const FILES = {
  config: "config.json",
  generationConfig: "generation_config.json",
  weights: "model.safetensors",
  weightIndex: "model.safetensors.index.json",
  tokenizer: "tokenizer.json",
  tokenizerConfig: "tokenizer_config.json",
  chatTemplate: "chat_template.jinja",
  card: "README.md",
  adapterConfig: "adapter_config.json",
  adapterWeights: "adapter_model.safetensors",
  trainedPrompt: "trained_prompt.json",
} as const;
