/** One reply to one prompt, as `rl-train generate --json` prints it. */
import type { Message } from "../engine/text/message.js";
import type { Generation } from "../run/commands/generate.js";
import type { GenerateRequest } from "./requests.js";
import type { Service } from "./service.js";

/** Starts the reply, or throws at once. `onText` follows it. */
export function startGeneration(
  service: Service,
  request: GenerateRequest,
  signal: AbortSignal,
  onText: (text: string) => void = () => {},
): Promise<Generation> {
  const { system, thinking } = request;
  service.requireRoom(1);
  const messages: Message[] = [{ role: "user", content: request.prompt }];
  if (system !== undefined) messages.unshift({ role: "system", content: system });
  const prompt = service.chatPrompt(messages, { thinking }, "prompt");
  let text = "";
  const onPiece = (piece: { text: string }) => {
    text += piece.text;
    onText(piece.text);
  };
  const [reply] = service.start([{ prompt, onPiece }], { ...request, maxNewTokens: request.max_new_tokens }, signal);
  return reply!.then(({ tokens, logProbs, finishReason }) => ({
    prompt_token_ids: prompt,
    token_ids: tokens,
    logprobs: logProbs,
    text,
    finish_reason: finishReason,
  }));
}
