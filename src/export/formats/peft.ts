/** The adapter alone, with the tokenizer and the chat template that its base is to be used with. */
import { isDeepStrictEqual } from "node:util";
import { FILES } from "../../engine/model/files/names.js";
import { readPeftAdapter, writePeftAdapter } from "../../engine/model/files/peft.js";
import { openChat } from "../../engine/model/files/text-files.js";
import { fenced } from "../card.js";
import { adapterOf, type Format, misread } from "../format.js";
import { TEXT_FILES, TEXT_MARK, writeTextFiles } from "../model-folder.js";

const USAGE = `from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer, pipeline

model = AutoPeftModelForCausalLM.from_pretrained("THIS_FOLDER")
chat = pipeline("text-generation", model, tokenizer=AutoTokenizer.from_pretrained("THIS_FOLDER"))
chat([{"role": "user", "content": "Your question"}])`;

export const peft: Format<"f32"> = {
  types: () => ["f32"],
  quantizes: false,
  unmerged: () => "The adapter is not merged, so nothing is rounded.",
  quantisedBase: {
    int8: "PEFT has no such base, so there only a merged export is the model that was trained.",
    nf4: 'For the same weights in PEFT, pass `dtype="bfloat16", quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")`.',
  },
  files: () => [FILES.adapterConfig, FILES.adapterWeights, ...TEXT_FILES],
  mark: TEXT_MARK,
  library: "peft",
  usage: () => fenced(USAGE, "python"),

  async write(draft) {
    const { dir, model } = draft;
    const { architecture } = model;
    const adapter = adapterOf(draft);
    await writePeftAdapter(
      dir,
      { ...adapter, trainedOn: draft.quantised },
      { architecture, baseModel: model.name, isShared: true },
    );
    await writeTextFiles(dir, draft);
    return async () => {
      const { matrices, alpha } = await readPeftAdapter(dir, architecture);
      if (alpha !== adapter.alpha || !isDeepStrictEqual(matrices, adapter.matrices))
        throw misread(FILES.adapterWeights);
      return (await openChat(dir, architecture, model.stopTokens)).chat.template;
    };
  },
};
