/** The review page's decisions, against a server in memory whose replies can be held back or lost. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { isSameVerdict, NO_VERDICT, STATUSES } from "#dist/data/review-terms.js";
import { randomStream } from "#dist/support/random.js";
import { qualityOf } from "#dist/synth/quality.js";
import { commentShown, firstState, isSaved, stateAfter } from "#dist/synth/review/page/state.js";
import { viewOf } from "#dist/synth/review/views.js";

function serverOf(count) {
  const problems = Array.from({ length: count }, (_, i) => {
    const texts = { question: i % 2 ? "Odd apples" : "Even pears", solution: "", answer: "1", columns: [] };
    return { id: `p${i + 1}`, key: `key${i + 1}`, ...texts, topic: null, judge: null, verdict: null };
  });
  const rows = problems.map((problem) => ({ problem }));
  function answer({ kind, key, seen, verdict, move, filter }) {
    if (kind !== "save") {
      const view = viewOf({ rows, problems, quality: qualityOf(problems) }, move, filter);
      return { kind: "viewed", view: structuredClone(view) };
    }
    const problem = problems.find((each) => each.key === key);
    if (isSameVerdict(problem.verdict ?? NO_VERDICT, seen)) problem.verdict = verdict;
    return { kind: "stored", verdict: problem.verdict };
  }
  return { answer, verdicts: () => problems.map(({ verdict }) => verdict ?? NO_VERDICT) };
}

function pageOf(server) {
  const page = {
    state: firstState({ standing: "all", search: "" }),
    give(...happenings) {
      page.state = happenings.reduce(stateAfter, page.state);
      return page;
    },
    type(text) {
      for (const letter of text) page.give({ kind: "comment", text: commentShown(page.state) + letter });
      return page;
    },
    hear: () => page.state.call && page.give(server.answer(page.state.call)),
    settle() {
      while (page.hear());
      return page;
    },
  };
  return page.settle();
}

const decide = (status) => ({ kind: "decide", status });
const move = (to, number) => ({ kind: "move", to, number });
const UNDO = { kind: "undo" };

test("however late the replies are, and though calls are sent twice, keys do what they do with no delay", () => {
  for (let seed = 0; seed < 60; seed++) {
    const random = randomStream(["review keys", seed]);
    const pick = (list) => list[Math.floor(random() * list.length)];
    const inputs = Array.from({ length: 40 }, () =>
      pick([
        { kind: "score", value: pick([1, 2, 3, 4, 5]) },
        { kind: "mark", step: pick([-1, 1]) },
        decide(pick(STATUSES)),
        move(pick(["next", "previous", "unreviewed"])),
        UNDO,
        pick([..."abcdefg"]),
      ]),
    );
    const [prompt, late] = [1, pick([0, 0.2, 0.6])].map((share) => {
      const server = serverOf(6);
      const page = pageOf(server);
      for (const input of inputs) {
        if (typeof input === "string") page.type(input);
        else page.give(input);
        if (share === 1) page.settle();
        else if (page.state.call && random() < 0.2) server.answer(page.state.call);
        else if (random() < share) page.hear();
      }
      assert.ok(isSaved(page.settle().state));
      // A comment that is typed ahead starts a line of its own.
      const verdicts = server.verdicts().map((each) => ({ ...each, comment: each.comment.replaceAll("\n", "") }));
      return { verdicts, at: page.state.view.problem?.id };
    });
    assert.deepEqual(late, prompt, `seed ${seed}`);
  }
});

test("two pages' comments are both kept, and a verdict that was not seen stays, with a notice", () => {
  const server = serverOf(3);
  const [first, second] = [pageOf(server), pageOf(server)];
  first.type("Wrong sum.").give({ kind: "score", value: 1 }, decide("rejected")).settle();
  second.type("Clear.").give({ kind: "score", value: 5, row: 1 }, decide("approved")).settle();
  const scores = { correctness: 1, clarity: 5 };
  assert.deepEqual(server.verdicts()[0], { status: "rejected", scores, comment: "Wrong sum.\nClear." });
  assert.match(second.state.notices.map(({ text }) => text).join(), /verdict to rejected.*both texts/);
  second.give(UNDO).settle();
  assert.equal(server.verdicts()[0].status, "rejected");
});

test("undo goes back through the verdicts, brings back one that was replaced, and acts on a chosen problem", () => {
  const server = serverOf(4);
  const page = pageOf(server);
  const after = (...inputs) =>
    page.give(...inputs).settle() &&
    server
      .verdicts()
      .map(({ status }) => status?.[0] ?? "-")
      .join("");
  assert.equal(after(decide("approved"), decide("rejected"), decide("needs_revision")), "arn-");
  assert.equal(after(move("here", 2), decide("approved"), UNDO), "arn-");
  assert.equal(after(UNDO), "ar--");
  assert.equal(after(move("here", 1), UNDO), "-r--");
});

test("while the page cannot move, a verdict that is given again reaches no other problem", () => {
  const server = serverOf(3);
  const failed = { kind: "failed", message: "The disk is full." };
  const page = pageOf(server).give(decide("approved"), failed, decide("approved"), decide("approved"));
  assert.ok(!isSaved(page.state));
  page.settle();
  assert.deepEqual(
    server.verdicts().map(({ status }) => status),
    ["approved", null, null],
  );
});

test("what cannot be saved is given back in a notice", () => {
  const edited = pageOf(serverOf(2)).type("Keep this.").give({ kind: "gone" });
  assert.match(edited.state.notices[0].text, /changed in the file.*Keep this\./);
  const ended = pageOf(serverOf(1)).give(decide("approved")).type("And this.").settle();
  assert.match(ended.state.notices[0].text, /No problem came after.*And this\./);
});
