"""Print the table of traditional characters that memory_mcp.py holds: `python tests/data/characters.py [FOLDER]`.

FOLDER has Unihan_Variants.txt.bz2, as Debian's unicode-data does. The table came from Unicode 15.0. The text indexes
hold folded text, so a different table needs a migration.
"""

import bz2
import sys
from pathlib import Path

# Forms in everyday use in Taiwan or Hong Kong, for which Unihan names no simplified variant, or a rare one.
ADDED = """
    週周 佈布 佔占 祕秘 裏里 託托 妳你 牠它 綫线 啓启 衆众 甦苏 爲为 峯峰 羣群 汙污 遊游 蒐搜 菸烟 迴回 唸念 淨净
    洩泄 籤签 鑑鉴 讚赞 昇升 陞升 嚮向 湧涌 槓杠 樑梁 僱雇 兇凶 嚐尝 喫吃 慾欲 癒愈 盃杯 蹟迹 鍊炼 鎚锤 釦扣 餵喂
    臥卧 燉炖 滷卤 醃腌 燻熏 溼湿 痠酸 脣唇 歎叹 氾泛 汎泛 瀰弥 紮扎 綑捆 絃弦 羨羡 豔艳 鹼碱 証证 譁哗 譟噪 弔吊
    彫雕 彿佛 侷局 倖幸 燬毁 癡痴 糰团 蠔蚝 饑饥 箇个 榦干 勳勋 嶽岳 巖岩 稜棱 嚥咽 悽凄 淒凄
"""
LINE = 56


def simplified_forms(folder):
    forms = {}
    with bz2.open(Path(folder, "Unihan_Variants.txt.bz2"), "rt", encoding="utf-8") as lines:
        for code, field, values in (line.split("\t") for line in lines if line.startswith("U+")):
            traditional = chr(int(code[2:], 16))
            variants = [chr(int(value[2:7].partition("<")[0], 16)) for value in values.split()]
            common = [char for char in variants if char != traditional and "\u4e00" <= char <= "\u9fff"]
            if field == "kSimplifiedVariant" and common and "\u4e00" <= traditional <= "\u9fff":
                forms[traditional] = common[0]
    forms.update(tuple(pair) for pair in ADDED.split())
    ends = {char: forms.get(form, form) for char, form in forms.items()}  # so that folding twice changes nothing
    return {char: ends[char] for char in sorted(ends) if ends[char] != char}


if __name__ == "__main__":
    table = simplified_forms(sys.argv[1] if sys.argv[1:] else "/usr/share/unicode")
    for start in range(0, len(table), LINE):
        print("".join(list(table)[start : start + LINE]))
        print("".join(list(table.values())[start : start + LINE]))
