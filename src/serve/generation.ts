/** One reply to one prompt, as `rl-train generate --json` prints it. */
import { fittingPrompt } from "../chat/answering/token-answer.js";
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
  const { system, thinking, temperature, seed, stop } = request;
  service.requireRoom(1);
  const messages: Message[] = [{ role: "user", content: request.prompt }];
  if (system !== undefined) messages.unshift({ role: "system", content: system });
  const prompt = fittingPrompt(service.context, JSON.stringify(messages).length, "prompt", () =>
    service.encode(messages, { thinking }),
  );
  let text = "";
  const onPiece = (piece: { text: string }) => {
    text += piece.text;
    onText(piece.text);
  };
  const [reply] = service.start(
    [{ prompt, onPiece }],
    { temperature, seed, stop, maxNewTokens: request.max_new_tokens },
    signal,
  );
  return reply!.then(({ tokens, logProbs, finishReason }) => ({
    prompt_token_ids: prompt,
    token_ids: tokens,
    logprobs: logProbs,
    text,
    finish_reason: finishReason,
  }));
}
