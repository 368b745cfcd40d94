/** Gives a task its tools and its environment, or the user's own agent, so that its episodes take several turns. */

import type { ChatModel, Reply } from "../chat/chat-model.js";
import type { Problem } from "../data/problem.js";
import type { TrainedPrompt } from "../engine/model/files/trained-prompt.js";
import type { Message, ToolSpec } from "../engine/text/message.js";
import { withoutThinking } from "../engine/text/thinking.js";
import { InputError } from "../support/errors.js";
import { mask } from "../support/masking.js";
import type { Method, RequestOf } from "../support/modules/service.js";
import type { StreamKey } from "../support/random.js";
import { option } from "../support/wording.js";
import { playEpisode, type Sampling, type Surroundings } from "./episode.js";
import { isFault } from "./fault.js";
import { inlineModule, startModule, type UserModule } from "./module.js";
import { Outages } from "./outages.js";
import type { Opening, Rollout } from "./rollout/rollout.js";
import type { AgentService } from "./service.js";
import type { AgentSettings, EpisodeSettings } from "./settings.js";
import type { ToolResult } from "./tools/tool.js";
import { requireDistinct, Toolbox } from "./tools/toolbox.js";

/** How a task puts a problem to the model. */
interface Asking {
  messages(problem: Problem): Message[];
}

/** On so many rows a user's agent is tried, as it may answer some without the model. */
const TRIED_ROWS = 8;

export class Agent {
  readonly limits: EpisodeSettings;
  /** The first request of a user's own agent, which shows how much it adds to a row's prompt. `checkStart` sets it. */
  specimen: Opening | undefined;
  readonly #outages: Outages;
  #episodes = 0;
  #closing: Promise<unknown> | undefined;

  /** Loads the modules and connects to the servers. One that cannot be used is an InputError. */
  static async open(task: Asking, settings: AgentSettings & { prompt: TrainedPrompt }): Promise<Agent> {
    const toolbox = await Toolbox.open(settings);
    const { options } = toolbox;
    try {
      const module = settings.environment?.module;
      const environment =
        typeof module === "string"
          ? await startModule("environment", module, settings.episode.processes, options)
          : module && inlineModule("environment", module, "environment.module", options);
      const rollout =
        settings.rollout && (await (await import("./rollout/rollout.js")).Rollout.open(settings, options));
      return new Agent(task, settings, toolbox, environment, rollout ?? undefined);
    } catch (error) {
      await toolbox.close();
      throw error;
    }
  }

  private constructor(
    private readonly task: Asking,
    private readonly settings: AgentSettings,
    private readonly toolbox: Toolbox,
    private readonly environment: UserModule | undefined,
    private readonly rollout: Rollout | undefined,
  ) {
    this.limits = settings.episode;
    this.#outages = new Outages(settings.episode.max_tool_errors);
  }

  /** Whether the environment says which episodes succeeded, so that problems need no answers. */
  get judges(): boolean {
    return this.environment?.description.judges ?? false;
  }

  /** Whether it is a user's own, which writes its own prompts. */
  get isOwn(): boolean {
    return this.rollout !== undefined;
  }

  /** The tools that a problem is offered. A row that names an unknown one is an InputError. */
  toolsOf(problem: Problem): ToolSpec[] {
    const own = this.environment?.description.tools ?? [];
    const specs = [...this.toolbox.offeredTo(problem).map(({ spec }) => spec), ...own];
    requireDistinct(specs, problem.origin);
    return specs;
  }

  /** Refuses problems that cannot be played, as they have a tool that is only described. */
  checkPlayable(problems: readonly Problem[]): void {
    if (this.rollout) return;
    for (const problem of problems) {
      this.toolsOf(problem);
      const described = this.toolbox.offeredTo(problem).find(({ call }) => !call);
      if (!described) continue;
      throw new InputError(
        `${problem.origin}: its tool ${JSON.stringify(described.spec.name)} is only described, so cannot be called. ` +
          `Add it to "tools" or "mcpServers", or train on the conversations alone, with ${option("stages", ["prepare", "sft"])}.`,
      );
    }
  }

  /** What the model is first sent in an episode of `problem`. Undefined if a user's agent answers without it. */
  async opening(problem: Problem, key: StreamKey): Promise<Opening | undefined> {
    if (this.rollout) return this.rollout.opening(this.#startOf(problem, key));
    const { prompt, tools, environment } = await this.#start(problem, key);
    await environment?.end();
    return { messages: prompt, tools: [...tools] };
  }

  /** Refuses an environment that cannot start an episode, and a user's agent that does not reach the model. */
  async checkStart(problems: readonly Problem[]): Promise<void> {
    const unasked = !this.rollout && problems.find(({ isUnasked }) => isUnasked);
    for (const problem of unasked ? [unasked] : problems.slice(0, TRIED_ROWS)) {
      const opening = await this.opening(problem, ["check"]).catch((error) => {
        const advice = `Fix the ${this.rollout ? "function" : "environment"} or the row.`;
        throw isFault(error)
          ? new InputError(`${problem.origin}: ${error.message.replace(/\.$/, "")}. ${advice}`)
          : error;
      });
      if (this.rollout) this.specimen = opening;
      if (opening) return;
    }
    throw new InputError(
      `${problems[0]!.origin}: the rollout returned without calling the model. Give llm.baseURL and llm.apiKey to the ` +
        "agent's client, and await the agent.",
    );
  }

  /** Plays one episode. `startKey` names the environment's random numbers. */
  play(model: ChatModel, problem: Problem, sampling: Sampling, startKey: StreamKey): Promise<Reply> {
    if (this.rollout) return this.rollout.play(model, this.#startOf(problem, startKey), sampling);
    return playEpisode(model, () => this.#start(problem, startKey), this.limits, sampling);
  }

  /** Ends the processes and connections. Episodes that wait for one reject. */
  async close(): Promise<void> {
    this.#closing ??= Promise.all([this.toolbox.close(), this.environment?.close(), this.rollout?.close()]);
    await this.#closing;
  }

  /** A row with no question has no messages. */
  #startOf(problem: Problem, key: StreamKey) {
    return { row: problem.row, messages: problem.isUnasked ? [] : this.task.messages(problem), key };
  }

  async #start(problem: Problem, key: StreamKey): Promise<Surroundings> {
    const { row } = problem;
    const offered = this.toolbox.offeredTo(problem);
    const tools = this.toolsOf(problem);
    const episode = this.#episodes++;
    /** `own` calls a tool of the environment. */
    const call = async (name: string, args: Record<string, unknown>, own?: () => Promise<ToolResult>) => {
      const tool = offered.find(({ spec }) => spec.name === name);
      const result = await (tool?.call?.(args, row) ?? own!());
      return tool?.isBuiltIn ? result : this.#outages.note(name, episode, result);
    };
    if (!this.environment) return { prompt: this.task.messages(problem), tools, call };

    const { options, gamma } = this.settings.environment!;
    const link = this.environment.link();
    // An episode's state lives in one process, and dies with it.
    const home = await link.peer("start");
    const ask = <M extends Method<AgentService>>(
      method: M,
      request: RequestOf<AgentService, M>,
      what: string = method,
    ) => link.call(what, (peer, signal) => peer.ask(method, request, signal), { pinned: home });
    const end = () => ask("end", { episode }, "succeeded or close");
    const observation = await ask("start", { episode, row, options, key });
    if (observation === undefined && problem.isUnasked) {
      await end();
      throw new InputError(
        `${problem.origin} has no question, and the environment's start gave no observation. Add one of them.`,
      );
    }
    return {
      prompt: this.task.messages({
        ...problem,
        question: observation === undefined ? problem.question : mask(observation),
      }),
      tools,
      call: (name, args) => call(name, args, () => ask("call", { name, args, row, episode }, name)),
      environment: {
        gamma,
        step(messages, isUnplayed) {
          const reply = withoutThinking(messages.at(-1)!.content).trim();
          return ask(isUnplayed ? "unplayedStep" : "step", { episode, reply, messages }, "step");
        },
        end,
      },
    };
  }
}
