/** Judges that say what they are told. */
import { openJudge } from "#dist/index.js";

/** The text between a tag's lines in a judge's prompt. */
export const tagged = (prompt, tag) => new RegExp(`<${tag}>\\n(.*?)\\n</${tag}>`, "s").exec(prompt)?.[1];

export const verdict = (fields) => JSON.stringify({ reason: "It shows.", ...fields });

/** `script` gets the prompt, the call's number and the options, and gives a text or part of a reply. */
export function scriptedModel(script) {
  const prompts = [];
  async function reply(messages, options) {
    const prompt = messages.map(({ content }) => content).join("\n");
    const said = await script(prompt, prompts.push(prompt), options);
    const own = typeof said === "string" ? { text: said } : said;
    return { finishReason: "stop", tokenCount: 5, promptTokenCount: 50, ...own };
  }
  return { reply, prompts };
}

/** A judge that is closed when test `t` ends. */
export async function judgeFor(t, settings, options) {
  const judge = await openJudge(settings, { device: "cpu", threads: 1, ...options });
  t.after(judge.close);
  return judge;
}

export async function scriptedJudge(t, script, settings) {
  const chatModel = scriptedModel(script);
  return { judge: await judgeFor(t, { chatModel, ...settings }), prompts: chatModel.prompts };
}
