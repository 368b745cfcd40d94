/**
 * One agent in each of four frameworks, at their default settings. Each runs a tool loop, and its tool `t` answers with
 * `await tool(ask)`, where `ask` puts a question to a sub-agent.
 */
import { z } from "zod";

const parameters = z.object({});

export const CLIENTS = {
  async "AI SDK"(llm, question, { tool: run, stream, api = "responses" }) {
    const [{ generateText, streamText, stepCountIs, tool }, { createOpenAI }] = await Promise.all([
      import("ai"),
      import("@ai-sdk/openai"),
    ]);
    const provider = createOpenAI(llm);
    const model = api === "chat" ? provider.chat(llm.model) : provider(llm.model);
    const ask = async (prompt) => (await generateText({ model, prompt })).text;
    const tools = { t: tool({ description: "", inputSchema: parameters, execute: () => run(ask) }) };
    const request = { model, prompt: question, tools, stopWhen: stepCountIs(20) };
    return (stream ? streamText(request) : await generateText(request)).text;
  },

  async openai(llm, question, { tool: run, stream }) {
    const [{ OpenAI }, { zodFunction }] = await Promise.all([import("openai"), import("openai/helpers/zod")]);
    const client = new OpenAI(llm);
    const ask = async (input) => (await client.responses.create({ model: llm.model, input })).output_text;
    const tools = [zodFunction({ name: "t", description: "", parameters, function: () => run(ask) })];
    const messages = [{ role: "user", content: question }];
    return client.chat.completions.runTools({ model: llm.model, messages, tools, stream }).finalContent();
  },

  async "Agents SDK"(llm, question, { tool: run, stream }) {
    const { Agent, OpenAIProvider, Runner, setTraceProcessors, tool } = await import("@openai/agents");
    setTraceProcessors([]);
    const runner = new Runner({ modelProvider: new OpenAIProvider(llm), model: llm.model });
    const ask = async (input) => (await runner.run(new Agent({ name: "helper" }), input)).finalOutput;
    const tools = [tool({ name: "t", description: "", parameters, execute: () => run(ask) })];
    const result = await runner.run(new Agent({ name: "main", tools }), question, { stream });
    if (stream) for await (const _ of result);
    return result.finalOutput;
  },

  async LangChain({ baseURL, apiKey, model: name }, question, { tool: run, stream }) {
    const [{ createAgent, tool }, { ChatOpenAI }] = await Promise.all([
      import("langchain"),
      import("@langchain/openai"),
    ]);
    const model = new ChatOpenAI({ model: name, apiKey, configuration: { baseURL } });
    const ask = async (input) => (await model.invoke(input)).text;
    const tools = [tool(() => run(ask), { name: "t", description: "t", schema: parameters })];
    const agent = createAgent({ model, tools });
    if (!stream) return (await agent.invoke({ messages: question })).messages.at(-1).text;
    // With `streaming: true` on the model, LangChain would download a vocabulary to count tokens.
    let last;
    for await (const [mode, value] of await agent.stream(
      { messages: question },
      { streamMode: ["messages", "values"] },
    ))
      if (mode === "values") last = value.messages.at(-1);
    return last.text;
  },
};
